// A pass for any D × C, over a panel of rows in global memory. The host launches, in turn:
//   load_panel       rows -> xs (n_padded, X_STRIDE) and facts (n_padded,)
//   cuBLAS, or measure_panel where the metric is no matrix product:  xs -> ds (n_padded, padded)
//   finish_panel     ds -> weights in place and costs (gridDim.x, WARPS), or labels or values
//   cuBLAS           weightsᵀ × xs, which holds `present`, or else a column of ones, at WIDTH
//   scatter_panel    for mahalanobis
// A warp takes a row. xs starts as zeros, and its padding stays so. C is not compiled in.
//
// Geometry: that of stages.cuh.

static_assert(LANES == WARP);

INLINE Tile panel(Real* xs, Real* ds, int n_padded, const Job& job) {
  return {xs, ds, n_padded, job.padded, job.padded};
}

INLINE Worker grid_worker() {
  return {int(blockIdx.x * THREADS + threadIdx.x), int(gridDim.x * THREADS)};
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    load_panel(const Job job, int n_padded, const Input* __restrict__ rows,
               const Real* __restrict__ packed, Real* xs, Real* __restrict__ facts) {
  const Tile tile = panel(xs, nullptr, n_padded, job);
  const Model model(packed, job.padded);
  for (int first = blockIdx.x * WARPS; first < n_padded; first += gridDim.x * WARPS) {
    load_tile<WARPS, X_STRIDE>(tile.row(first), rows, first, job, model);
    __syncthreads();  // the rows are in
    const int r = first + threadIdx.x / WARP;
    const Real fact = prepare_tile_row(tile, r);
    if (threadIdx.x % WARP == 0) {
      facts[r] = fact;
      if (!MISSING) tile.row(r)[WIDTH] = 1;
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    measure_panel(const Job job, int n_padded, const Real* __restrict__ packed,
                  Real* __restrict__ xs, Real* __restrict__ ds) {
  if constexpr (!EXPANDED)
    measure(panel(xs, ds, n_padded, job), job, Model(packed, job.padded), grid_worker());
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT + 1)
    finish_panel(const Job job, int n_padded, const Weight* __restrict__ weights,
                 const Real* __restrict__ packed, Real* __restrict__ xs, Real* __restrict__ ds,
                 const Real* __restrict__ facts, double* __restrict__ costs,
                 int* __restrict__ labels, Real* __restrict__ values) {
  const Tile tile = panel(xs, ds, n_padded, job);
  const Model model(packed, job.padded);
  double cost = 0;
  for (int r = grid_worker().index / WARP; r < n_padded; r += gridDim.x * WARPS) {
    MemorySpan<LANES> d = finish_row(tile, r, facts[r], model);
    if constexpr (SWEEP) {
      const Real weight = Window<1>(r, job).weight(weights, 0, job);
      cost += store_weights(d, weight, facts[r], job, model);
    } else {
      write_result(d, r, job, model, labels, values);
    }
  }
  if constexpr (SWEEP) add_costs(costs + blockIdx.x * WARPS, cost);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    scatter_panel(const Job job, int n_padded, const Real* __restrict__ packed,
                  Real* __restrict__ xs, Real* __restrict__ ds, double* __restrict__ scatter) {
  if constexpr (SWEEP && METRIC == MAHALANOBIS)
    add_scatter(panel(xs, ds, n_padded, job), job, Model(packed, job.padded), grid_worker(), 1,
                scatter, 0);
}

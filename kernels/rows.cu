// A fused pass for small D × C: LANES adjacent lanes take a row, and each keeps its own centres
// and their sums in registers. LANES = 1 is a thread per row.
//   rows     (n, D)                 in
//   weights  (n,), or null for 1    in
//   packed   see Model              in
//   partial  (gridDim.x, SLOT)      added to by a sweep: (PADDED, COLUMNS) sums, then the costs
//   labels, values                  out otherwise; see write_result
// A warp reads DEPTH × 32 rows as coalesced quads, a step ahead of their use, and deals them out
// through its own patch of shared memory, so warps wait for each other only to hand in sums.
// Thread block b alone writes partial[b]: atomic adds would land in a new order on every run.
//
// Geometry: PADDED, LANES, DEPTH, RESIDENT (thread blocks per multiprocessor), SHARED_BYTES.

constexpr int OWN = PADDED / LANES;               // centres per lane
constexpr int COLUMNS = MISSING ? 2 * D : D + 1;  // the sums, then the mass
constexpr int TABLE = PADDED * COLUMNS, SLOT = TABLE + WARPS;
constexpr int RUN = DEPTH * WARP, VALUES = RUN * D;  // what a warp reads in a step
constexpr int QUADS = (VALUES / 4 + WARP - 1) / WARP;

struct Shared {
  Real origin[VALUES], scale[VALUES];  // the frame, repeated for each row of a run
  struct Patch {
    Real rows[VALUES], weights[RUN];
  } patches[WARPS];
  Real sums[WARPS][TABLE];
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// One warp's next run of rows, on its way from global memory.
struct Run {
  Window<RUN> window;
  Quad<Input> quads[QUADS];
  Weight weights[DEPTH];

  // Calls visit(q, index of the quad's first value) on this lane's quads.
  template <class Visit>
  INLINE static void each_quad(Visit visit) {
#pragma unroll
    for (int q = 0; q < QUADS; ++q) {
      const int i = 4 * (q * WARP + threadIdx.x % WARP);
      if (VALUES % (4 * WARP) == 0 || i < VALUES) visit(q, i);
    }
  }

  INLINE void fetch(const Input* rows, const Weight* all_weights) {
    if (window.in_quads)
      each_quad([&](int q, int i) { quads[q] = load_quad(rows + window.first * D + i); });
    if (SWEEP && all_weights) {
#pragma unroll
      for (int k = 0; k < DEPTH; ++k)
        weights[k] = window.fetch_weight(all_weights, k * WARP + threadIdx.x % WARP);
    }
  }

  INLINE void place(Shared& shared, const Input* rows, const Weight* all_weights, const Job& job,
                    const Model& model) const {
    const int lane = threadIdx.x % WARP;
    Shared::Patch& patch = shared.patches[threadIdx.x / WARP];
    if (window.in_quads)
      each_quad([&](int q, int i) {
        store_quad(patch.rows + i, into_frame(quads[q], shared.origin + i, shared.scale + i));
      });
    else gather_rows<RUN, D, WARP>(patch.rows, rows, window.first, job, model, lane);
#pragma unroll
    for (int k = 0, r = lane; SWEEP && k < DEPTH; ++k, r += WARP)
      patch.weights[r] = window.weight(all_weights, r, weights[k], job);
  }
};

INLINE RegisterSpan<1, D> read_row(const Real* row) {
  RegisterSpan<1, D> x{0};
  if constexpr (D % 4 == 0) {
#pragma unroll
    for (int f = 0; f < D; ++f) x.at[f] = load_quad(row + f / 4 * 4).at[f % 4];
  } else {
    x.update([&](Real& value, int f) { value = row[f]; });
  }
  return x;
}

// Adds every thread's sums to the thread block's float64 slot.
INLINE void hand_in(Real (&sums)[OWN][COLUMNS], Shared& shared, double* slot) {
  const int lane = threadIdx.x % WARP;
#pragma unroll
  for (int j = 0; j < OWN; ++j)
#pragma unroll
    for (int f = 0; f < COLUMNS; ++f) {
      const Real sum = sum_lanes<LANES, WARP>(sums[j][f]);
      if (lane < LANES) shared.sums[threadIdx.x / WARP][(lane * OWN + j) * COLUMNS + f] = sum;
    }
  __syncthreads();  // every warp's sums are in
#pragma unroll 1
  for (int i = threadIdx.x; i < TABLE; i += THREADS) {
    double sum = 0;
    for (int warp = 0; warp < WARPS; ++warp) sum += shared.sums[warp][i];
    slot[i] += sum;
  }
  __syncthreads();  // the sums may be overwritten
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    fused(const Job job, const Input* __restrict__ rows, const Weight* __restrict__ weights,
          const Real* __restrict__ packed, double* __restrict__ partial, int* __restrict__ labels,
          Real* __restrict__ values) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_bytes);
  const Model model(packed, PADDED);
  const int warp = threadIdx.x / WARP, lane = threadIdx.x % LANES;
  const Shared::Patch& patch = shared.patches[warp];

  for (int i = threadIdx.x; i < VALUES; i += THREADS) {
    shared.origin[i] = model.origin[i % D];
    shared.scale[i] = model.scale[i % D];
  }
  Real centers[OWN][D], bases[OWN];
#pragma unroll
  for (int j = 0; j < OWN; ++j) {
    bases[j] = model.bases[lane * OWN + j];
#pragma unroll
    for (int f = 0; f < D; ++f) centers[j][f] = model.centers[(lane * OWN + j) * WIDTH + f];
  }
  __syncthreads();  // the frame is in

  const long long stride = (long long)gridDim.x * WARPS * RUN;
  long long start = (long long)blockIdx.x * WARPS * RUN;
  Run next{{start + warp * RUN, job}};
  next.fetch(rows, weights);
  while (start < job.n_rows) {
    Real sums[OWN][COLUMNS] = {}, cost = 0;
    for (int step = 0; step < job.steps && start < job.n_rows; ++step, start += stride) {
      if (!next.window.count) continue;
      const long long first = next.window.first;
      next.place(shared, rows, weights, job, model);
      next.window = {first + stride, job};
      next.fetch(rows, weights);
      __syncwarp();  // the run is placed

#pragma unroll(SWEEP&& LANES == 1 ? 2 : 1)
      for (int turn = 0; turn < DEPTH * LANES; ++turn) {
        const int r = turn * (WARP / LANES) + threadIdx.x % WARP / LANES;
        RegisterSpan<1, D> x = read_row(patch.rows + r * D);
        Real present[D] = {};
        const Real fact = prepare_row(x, present);
        RegisterSpan<LANES, OWN> d{lane};
#pragma unroll
        for (int j = 0; j < OWN; ++j) {
          Real sum = bases[j];
#pragma unroll
          for (int f = 0; f < D; ++f) sum = add_feature(sum, x.at[f], present[f], centers[j][f]);
          d.at[j] = finish_distance(sum, fact);
        }

        if constexpr (SWEEP) {
          const Share share = weigh_row(d, patch.weights[r], fact, job, model);
          cost += share.cost;
          // The scale goes on whichever factors are fewer.
          const Real on_row = COLUMNS < OWN ? share.scale : 1;
          const Real on_center = COLUMNS < OWN ? 1 : share.scale;
#pragma unroll
          for (int j = 0; j < OWN; ++j)
#pragma unroll
            for (int f = 0; f < COLUMNS; ++f) {
              const Real column = f < D ? x.at[f] : MISSING ? present[f - D] : 1;
              sums[j][f] += (d.at[j] * on_center) * (column * on_row);
            }
        } else {
          write_result(d, first + r, job, model, labels, values);
        }
      }
      __syncwarp();  // the run may be overwritten
    }

    if constexpr (SWEEP) {
      double* slot = partial + (long long)blockIdx.x * SLOT;
      hand_in(sums, shared, slot);
      add_costs(slot + TABLE, cost);
    }
  }
}

// A pass over a panel of sparse rows. Neither C nor the number of features is compiled in.
//   measure_rows   CSR rows -> shares (n, padded) and costs (gridDim.x, WARPS), or labels or values
//   add_segments   the same rows by column × shares -> partial (n_segments, padded)
//   add_columns    partial -> sums (features + 1, padded), whose last line holds the masses
// Adding by column needs no atomic adds, which would land in a different order on every run.
//
// Geometry: RESIDENT (thread blocks per multiprocessor).

// As in backends/csr.py.
constexpr double CANCELLING = 1. / 24, UNRESOLVED = 0x1p-50;

struct SparseRow {
  const Input* data;
  const int* indices;
  int count;
  double factor = 0;  // takes the values into the frame

  // Sets `factor`, and returns the row's squared length in the frame. The whole warp calls it.
  INLINE Real prepare(double scale, int lane) {
    double largest = 0, sum = 0;
    if constexpr (METRIC == COSINE) {  // by its largest value first, so that no square overflows
      for (int at = lane; at < count; at += WARP) largest = max(largest, fabs(double(data[at])));
      largest = -least_lane<WARP>(-largest);
      scale = largest > 0 ? 1 / largest : 0;
    }
    for (int at = lane; at < count; at += WARP) sum += (data[at] * scale) * (data[at] * scale);
    sum = sum_lanes<1, WARP>(sum);
    factor = METRIC == COSINE && largest > 0 ? scale / sqrt(sum) : scale;
    return METRIC == COSINE ? 1 : sum;  // an empty row is at right angles to every centre
  }

  // `center` points at a centre's first feature; its others are `stride` apart.
  INLINE Real by_differences(const Real* center, long long stride, double whole) const {
    double gaps = 0, covered = 0;
    for (int at = 0; at < count; ++at) {
      const double v = center[indices[at] * stride], gap = Real(data[at] * factor) - v;
      gaps += gap * gap;
      covered += v * v;
    }
    const double rest = whole - covered;  // from the columns in which the row is 0
    return gaps + (rest > whole * UNRESOLVED ? rest : 0);
  }
};

// A warp takes a row, and a lane four centres at a time. centers is (features, stride).
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    measure_rows(const Job job, double scale, int stride, const Input* __restrict__ data,
                 const int* __restrict__ indices, const int* __restrict__ indptr,
                 const Weight* __restrict__ weights, const Real* __restrict__ packed,
                 const Real* __restrict__ centers, const double* __restrict__ squared_lengths,
                 Real* __restrict__ shares, double* __restrict__ factors,
                 double* __restrict__ costs, int* __restrict__ labels, Real* __restrict__ values) {
  const Model model(packed, job.padded);
  const int lane = threadIdx.x % WARP;
  double cost = 0;
  for (int r = blockIdx.x * WARPS + threadIdx.x / WARP; r < job.n_rows; r += gridDim.x * WARPS) {
    SparseRow row{data + indptr[r], indices + indptr[r], indptr[r + 1] - indptr[r]};
    const Real squared_length = row.prepare(scale, lane);
    MemorySpan<WARP> d{lane, shares + (long long)r * job.padded, job.padded};
    for (int c = 4 * lane; c < job.padded; c += 4 * WARP) {
      Quad<Real> dots = {};
#pragma unroll 4
      for (int at = 0; at < row.count; ++at) {
        const Real x = row.data[at] * row.factor;
        const Quad<Real> v = load_quad(centers + (long long)row.indices[at] * stride + c);
#pragma unroll
        for (int e = 0; e < 4; ++e) dots.at[e] += x * v.at[e];
      }
      store_quad(d.row + c, dots);
    }
    d.update([&](Real& value, int c) {
      value = c < job.n_centers ? Real(squared_lengths[c]) - 2 * value + squared_length : infinity();
      if (value < squared_length * Real(CANCELLING))
        value = row.by_differences(centers + c, stride, squared_lengths[c]);
    });
    if constexpr (SWEEP) {
      const Real weight = row.factor > 0 ? Window<1>(r, job).weight(weights, 0, job) : 0;
      cost += store_weights(d, weight, squared_length, job, model);
      if (lane == 0) factors[r] = row.factor;
    } else {
      write_result(d, r, job, model, labels, values);
    }
  }
  if constexpr (SWEEP) add_costs(costs + blockIdx.x * WARPS, cost);
}

INLINE long long grid_thread() { return (long long)blockIdx.x * THREADS + threadIdx.x; }

// A thread takes one segment of a column, and one centre. In the column of ones, which no factor
// scales, the rows are numbered from n_rows on.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    add_segments(long long size, int padded, int n_rows, const Input* __restrict__ data,
                 const int* __restrict__ rows, const int* __restrict__ starts,
                 const Real* __restrict__ shares, const double* __restrict__ factors,
                 double* __restrict__ partial) {
  const long long i = grid_thread();
  if (!SWEEP || i >= size) return;
  double sum = 0;
#pragma unroll 4
  for (int at = starts[i / padded]; at < starts[i / padded + 1]; ++at) {
    const bool one = rows[at] >= n_rows;
    const long long r = one ? rows[at] - n_rows : rows[at];
    sum += shares[r * padded + i % padded] * (one ? 1 : data[at] * factors[r]);
  }
  partial[i] = sum;
}

// A thread takes one column and one centre.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    add_columns(long long size, int padded, int, const int* __restrict__ first_segments,
                const double* __restrict__ partial, double* __restrict__ sums) {
  const long long i = grid_thread();
  if (!SWEEP || i >= size) return;
  double sum = 0;
  for (long long k = first_segments[i / padded]; k < first_segments[i / padded + 1]; ++k)
    sum += partial[k * padded + i % padded];
  sums[i] += sum;
}

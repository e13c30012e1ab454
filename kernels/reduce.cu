// total (size,) += the sum of slots (n_slots, size), in float64 and always in the same order.
// REDUCE_LANES threads share a sum, because there may be a thousand slots of a few dozen numbers.

template <class T>
INLINE void reduce(const T* slots, int n_slots, long long size, double* total) {
  if constexpr (!SWEEP) return;
  const long long i = ((long long)blockIdx.x * THREADS + threadIdx.x) / REDUCE_LANES;
  const int lane = threadIdx.x % REDUCE_LANES;
  double sum = 0;
  if (i < size) {
#pragma unroll 8
    for (int slot = lane; slot < n_slots; slot += REDUCE_LANES) sum += slots[slot * size + i];
  }
  sum = sum_lanes<1, REDUCE_LANES>(sum);
  if (i < size && lane == 0) total[i] += sum;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    add_slots(const double* __restrict__ slots, int n_slots, long long size,
              double* __restrict__ total) {
  reduce(slots, n_slots, size, total);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    add_products(const Real* __restrict__ slots, int n_slots, long long size,
                 double* __restrict__ total) {
  reduce(slots, n_slots, size, total);
}

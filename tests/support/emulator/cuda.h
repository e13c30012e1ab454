// As much of CUDA as kernels/ uses, for g++. It includes no header, so that builds are quick.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Only an extern can be weak, so a static __shared__ array is refused and not made private.
#define __shared__ __attribute__((weak))

namespace emulator {

struct Index {
  unsigned x;
};
[[gnu::const]] Index thread_index(), block_index(), grid_size();

// Waits for the whole warp, then returns what lane (own ^ bits) gave, or with bits < 0 the OR of all.
unsigned long trade(unsigned mask, unsigned long value, int bits, int line);
void barrier(bool whole_block, int line);
float roughen(float exact);

// A parameter, as kernels.py reads it: passed by (v)alue, (r)ead or (w)ritten; its kind; its size.
template <class T>
constexpr long kind = 's';
template <>
constexpr long kind<bool> = 'b';
template <>
constexpr long kind<float> = 'f';
template <>
constexpr long kind<double> = 'f';
#define INTEGER(T)                     \
  template <>                          \
  constexpr long kind<signed T> = 'i'; \
  template <>                          \
  constexpr long kind<unsigned T> = 'u';
INTEGER(char)
INTEGER(short) INTEGER(int) INTEGER(long long)
#undef INTEGER
    template <class T>
    constexpr long parameter = 'v' | kind<T> << 8 | sizeof(T) << 16;
template <class T>
constexpr long parameter<T*> = 'w' | kind<T> << 8 | sizeof(T) << 16;
template <class T>
constexpr long parameter<const T*> = 'r' | kind<T> << 8 | sizeof(T) << 16;

template <class Kernel>
struct Entry;
template <class... P>
struct Entry<void(P...)> {
  static constexpr long parameters[] = {parameter<P>..., 0};

  // Braces evaluate from left to right, which a call's arguments need not.
  struct Call {
    [[gnu::no_sanitize_thread]] Call(void (*kernel)(P...), P... values) { kernel(values...); }
  };
  [[gnu::no_sanitize_thread]] static void call(void (*kernel)(P...), void** next) {
    Call{kernel, *static_cast<P*>(*next++)...};
  }
};

}  // namespace emulator

#define EXPORT_KERNEL(name)                              \
  extern "C" const long* name##_parameters() {           \
    return emulator::Entry<decltype(name)>::parameters;  \
  }                                                      \
  extern "C" void name##_call(void** values) {           \
    emulator::Entry<decltype(name)>::call(name, values); \
  }

#define threadIdx (emulator::thread_index())
#define blockIdx (emulator::block_index())
#define gridDim (emulator::grid_size())

inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(true, line); }
inline void __syncwarp(int line = __builtin_LINE()) { emulator::barrier(false, line); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int line = __builtin_LINE()) {
  union {
    unsigned long word;
    T value;
  } cell{0};
  cell.value = value;
  cell.word = emulator::trade(mask, cell.word, bits, line);
  return cell.value;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int line = __builtin_LINE()) {
  return __shfl_xor_sync(mask, value, (threadIdx.x ^ lane) % 32, line);
}

inline unsigned __ballot_sync(unsigned mask, int flag, int line = __builtin_LINE()) {
  return emulator::trade(mask, (unsigned long)(flag != 0) << threadIdx.x % 32, -1, line);
}

inline int __any_sync(unsigned mask, int flag, int line = __builtin_LINE()) {
  return emulator::trade(mask, flag != 0, -1, line);
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

// As on a card, these pass over a NaN.
template <class T>
T min(T a, T b) {
  return b < a || a != a ? b : a;
}
template <class T>
T max(T a, T b) {
  return b > a || a != a ? b : a;
}

#define BOTH(name, single, wide)                \
  inline float name(float x) { return single; } \
  inline double name(double x) { return wide; }
BOTH(fabs, __builtin_fabsf(x), __builtin_fabs(x))
BOTH(sqrt, __builtin_sqrtf(x), __builtin_sqrt(x))
BOTH(rsqrt, emulator::roughen(1 / __builtin_sqrtf(x)), 1 / __builtin_sqrt(x))
#undef BOTH
inline double log2(double x) { return __builtin_log2(x); }
inline double exp2(double x) { return __builtin_exp2(x); }

// In place of kernels/ptx.cuh.
inline unsigned fresh_thread_index() { return threadIdx.x; }
inline unsigned fresh_block_index() { return blockIdx.x; }
inline float flushed(float x) { return fabs(x) < 0x1p-126f ? 0 * x : x; }
inline float approximate_reciprocal(float x) { return flushed(emulator::roughen(1 / flushed(x))); }
inline float approximate_log2(float x) { return emulator::roughen(__builtin_log2f(flushed(x))); }
inline float approximate_exp2(float x) { return flushed(emulator::roughen(__builtin_exp2f(x))); }
inline double float_to_double(float x) {
  const int bits = __builtin_bit_cast(int, x);
  return bits & 0x7f800000 ? x : (bits & 0x7fffff) * (bits < 0 ? -0x1p-149 : 0x1p-149);
}
inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

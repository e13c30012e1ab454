// Types and arithmetic that every kernel uses.
//
// backends/cuda/source.py joins these files and puts a module's constants ahead of them:
//   Real, Input, Weight    the types of the arithmetic, the rows and the weights
//   D, METRIC, MISSING     the number of features and how distances are measured
//   SWEEP                  whether the module makes sums, or else a result per row
//   RULE, POWER, NOISY     the memberships of a sweep; other modules read them from the Job
// and the geometry that each family's file lists.

#define INLINE __device__ __forceinline__

extern __shared__ __align__(16) unsigned char shared_bytes[];

constexpr int WARP = 32, WARPS = THREADS / WARP;
constexpr unsigned WHOLE_WARP = ~0u;
constexpr bool SINGLE = sizeof(Real) == 4;
constexpr int WIDTH = (D + 3) / 4 * 4;  // features, padded with zeros to whole quads

// Between these, a number and its reciprocal are both normal.
constexpr Real SMALLEST = SINGLE ? 0x1p-126 : 0x1p-1022, LARGEST = SINGLE ? 0x1p126 : 0x1p1022;

// What changes between launches of one module. Mirrored by `job_dtype` in arguments.py.
struct Job {
  long long n_rows, row_stride, column_stride;  // strides count elements
  double weight_scale;
  Real m, exponent, noise, unit;  // exponent = 1 / (m − 1)
  Real softness;                  // a temperature, or β
  int n_centers, padded;          // C, and C with the centres that only fill a layout
  int steps;                      // a thread block's steps between moving its sums to float64
  int dense;                      // the rows are contiguous and start on a quad
  int rule, power, output;
};

// The parts of the one array that a pass uploads. Mirrored by `Plan.model` in families/base.py.
struct Model {
  const Real *origin, *scale;  // (WIDTH,)
  const Real* centers;         // (padded, WIDTH)
  const Real* whiteners;       // (padded, WIDTH, WIDTH), for mahalanobis
  const Real* offsets;         // (padded,), for mahalanobis
  const Real* etas;            // (padded,)
  const Real* bases;           // (padded,) added to distances: 0 or |v|², and infinity for padding
  const Real* inverse_etas;    // (padded,)
  const Real* transposed;      // (WIDTH + 4, padded) the centres, times −2 for expanded distances

  INLINE Model(const Real* packed, long long padded)
      : origin(packed),
        scale(origin + WIDTH),
        centers(scale + WIDTH),
        whiteners(centers + padded * WIDTH),
        offsets(whiteners + (METRIC == MAHALANOBIS ? padded * WIDTH * WIDTH : 0)),
        etas(offsets + (METRIC == MAHALANOBIS ? padded : 0)),
        bases(etas + padded),
        inverse_etas(bases + padded),
        transposed(inverse_etas + padded) {}
};

struct Half {
  unsigned short bits;
  INLINE operator float() const { return half_to_float(bits); }
};

// Four neighbours, which move in one instruction, or in two if they are 8 bytes each.
template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
  T at[4];
};

template <class T>
INLINE Quad<T> load_quad(const T* first) {
  return *reinterpret_cast<const Quad<T>*>(first);
}

INLINE void store_quad(Real* first, const Quad<Real>& quad) {
  *reinterpret_cast<Quad<Real>*>(first) = quad;
}

INLINE float reciprocal(float x) { return approximate_reciprocal(x); }
INLINE float logarithm(float x) { return approximate_log2(x); }
INLINE float exponential(float x) { return approximate_exp2(x); }
INLINE double reciprocal(double x) { return 1 / x; }
INLINE double logarithm(double x) { return log2(x); }
INLINE double exponential(double x) { return exp2(x); }

INLINE Real infinity() { return __int_as_float(0x7f800000); }
INLINE Real not_a_number() { return __int_as_float(0x7fffffff); }

// Combines a value over the lanes whose numbers differ only in the bits from LOW up to HIGH.
// The whole warp must call it, and every lane gets the same bits back.
template <int LOW, int HIGH, class T, class Combine>
INLINE T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int bit = LOW; bit < HIGH; bit *= 2)
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, bit));
  return value;
}

template <int LOW, int HIGH, class T>
INLINE T sum_lanes(T value) {
  return across_lanes<LOW, HIGH>(value, [](T a, T b) { return a + b; });
}

template <int LANES, class T>
INLINE T least_lane(T value) {
  return across_lanes<1, LANES>(value, [](T a, T b) { return min(a, b); });
}

// Adds the threads' costs to the WARPS numbers that end a thread block's partial sums.
INLINE void add_costs(double* costs, double cost) {
  cost = sum_lanes<1, WARP>(cost);
  if (const unsigned thread = fresh_thread_index(); thread % WARP == 0)
    costs[thread / WARP] += cost;
}

// A span is one row's features or distances, dealt out among LANES adjacent lanes. `read` and
// `update` call visit(value, index) on this lane's values, in ascending order. Metrics and
// memberships are written once, against spans, and so serve registers and memory alike.
template <int LANES_, int COUNT>
struct RegisterSpan {
  static constexpr int LANES = LANES_;
  static constexpr bool WHOLE_QUADS = COUNT % 4 == 0;
  int lane;
  Real at[COUNT];

  template <class Visit>
  INLINE void update(Visit visit) {
#pragma unroll
    for (int j = 0; j < COUNT; ++j) visit(at[j], lane * COUNT + j);
  }

  template <class Visit>
  INLINE void read(Visit visit) {
    update(visit);
  }
};

template <int LANES_>
struct MemorySpan {
  static constexpr int LANES = LANES_;
  static constexpr bool WHOLE_QUADS = true;
  int lane;
  Real* row;
  int size;  // a multiple of 4

  template <bool WRITE = true, class Visit>
  INLINE void update(Visit visit) {
#pragma unroll 2
    for (int first = 0; first < size; first += 4 * LANES) {
      const int index = first + 4 * lane;
      if (size % (4 * LANES) && index >= size) break;
      Quad<Real> quad = load_quad(row + index);
#pragma unroll
      for (int e = 0; e < 4; ++e) visit(quad.at[e], index + e);
      if (WRITE) store_quad(row + index, quad);
    }
  }

  template <class Visit>
  INLINE void read(Visit visit) {
    update<false>(visit);
  }
};

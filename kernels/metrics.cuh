// The metrics, as the files in softmeans/models define them.

// Euclidean distances as |x|² + |v|² − 2x·v take one instruction per feature and not two.
static_assert(!EXPANDED || (!MISSING && METRIC != MANHATTAN && METRIC != MAHALANOBIS));

constexpr bool REWRITES_ROWS = METRIC == COSINE || METRIC == CORRELATION || MISSING;

template <class Span>
INLINE Real squared_length(Span& x) {
  Real sum = 0;
  x.read([&](Real value, int) { sum += value * value; });
  return sum_lanes<1, Span::LANES>(sum);
}

// Cosine: scales a row to length 1. Dividing by the largest value first keeps the squares in range.
template <class Span>
INLINE void make_unit(Span& x) {
  Real lowest = 0, sum = 0;
  x.read([&](Real value, int) { lowest = min(lowest, -fabs(value)); });
  const Real largest = -least_lane<Span::LANES>(lowest), shrink = reciprocal(min(largest, LARGEST));
  x.read([&](Real value, int) { sum += (value * shrink) * (value * shrink); });
  sum = sum_lanes<1, Span::LANES>(sum);
  // A row of zeros has no result, but at weight 0 it may be swept, and must add no NaN to the sums.
  const Real factor = SWEEP && largest == 0 ? 0 : shrink * rsqrt(sum);
  x.update([&](Real& value, int f) { value = f < D ? value * factor : 0; });
}

// Missing values: turns NaN to 0, marks the others with 1 in `present`, and counts them.
template <class Span>
INLINE Real mark_present(Span& x, Real* present) {
  Real count = 0;
  x.update([&](Real& value, int f) {
    const bool known = f < D && value == value;
    value = known ? value : 0;
    present[f] = known;
    count += known;
  });
  return sum_lanes<1, Span::LANES>(count);
}

// Correlation: gives the `count` values present in a row a mean of 0 and a standard deviation of 1.
// Mapped to [0, 1] first, a row neither overflows nor loses its shape to a large mean.
template <class Span>
INLINE void standardize(Span& x, const Real* present, Real count) {
  const auto known = [&](int f) { return MISSING ? present[f] != 0 : f < D; };
  Real low = infinity(), minus_high = infinity(), sum = 0, squares = 0;
  x.read([&](Real value, int f) {
    low = known(f) ? min(low, value) : low;
    minus_high = known(f) ? min(minus_high, -value) : minus_high;
  });
  low = least_lane<Span::LANES>(low);
  const Real range = -least_lane<Span::LANES>(minus_high) - low;
  const Real shrink = reciprocal(min(range, LARGEST));
  x.update([&](Real& value, int f) { sum += value = known(f) ? (value - low) * shrink : 0; });
  const Real mean = sum_lanes<1, Span::LANES>(sum) * reciprocal(count);
  x.read([&](Real value, int f) { squares += known(f) ? (value - mean) * (value - mean) : 0; });
  const Real factor = rsqrt(sum_lanes<1, Span::LANES>(squares) * reciprocal(count - 1));
  // A constant row has no result, but at weight 0 it may be swept, and must add no NaN to the sums.
  const bool ignored = SWEEP && range == 0;
  x.update([&](Real& value, int f) { value = known(f) && !ignored ? (value - mean) * factor : 0; });
}

// Readies a row for its metric. Returns the one fact about it that later stages need: the number
// of values present, or |x|² for expanded distances.
template <class Span>
INLINE Real prepare_row(Span& x, Real* present) {
  if constexpr (METRIC == COSINE) make_unit(x);
  Real count = D;
  if constexpr (MISSING) count = mark_present(x, present);
  if constexpr (METRIC == CORRELATION) standardize(x, present, count);
  if constexpr (EXPANDED) return squared_length(x);
  return MISSING ? count : 0;
}

// One feature's part in a distance. `present` counts only with missing values.
INLINE Real add_feature(Real sum, Real x, Real present, Real v) {
  if constexpr (EXPANDED) return sum + x * v;
  const Real gap = MISSING ? x - present * v : x - v;
  return METRIC == MANHATTAN ? sum + fabs(gap) : sum + gap * gap;
}

INLINE Real finish_distance(Real sum, Real fact) {
  if constexpr (EXPANDED) return sum + fact;
  if constexpr (MISSING) sum *= D * reciprocal(max(fact, Real(1)));
  return METRIC == MANHATTAN ? sum * sum : sum;
}

// The part of a row's cost that counts. A row of weight 0 adds nothing, however far away it is.
INLINE Real weigh_cost(Real cost, Real weight, Real fact) {
  if constexpr (MISSING) weight *= fact * (Real(1) / D);
  return weight == 0 ? 0 : weight * cost;
}

// |W (x − v)|² for a lower triangular W (WIDTH, WIDTH), in blocks of 4 × 4.
INLINE Real mahalanobis(const Real* x, const Real* v, const Real* whitener) {
  Real sum = 0;
#pragma unroll 1
  for (int i = 0; i < WIDTH; i += 4) {
    Real whitened[4] = {};
#pragma unroll 1
    for (int j = 0; j <= i; j += 4) {
      const Quad<Real> point = load_quad(x + j), center = load_quad(v + j);
#pragma unroll
      for (int a = 0; a < 4; ++a) {
        const Quad<Real> w = load_quad(whitener + (long long)(i + a) * WIDTH + j);
#pragma unroll
        for (int b = 0; b < 4; ++b) whitened[a] += w.at[b] * (point.at[b] - center.at[b]);
      }
    }
#pragma unroll
    for (int a = 0; a < 4; ++a) sum += whitened[a] * whitened[a];
  }
  return sum;
}

// From a row's squared distances to its weights, its cost or its result, as softmeans/models
// defines them. The distances are a span, infinite for padding. The whole warp calls these.

constexpr int NO_CENTER = 0x7fffffff;

// A sweep is compiled for its rule, which costs nothing per row. Results share one module.
INLINE int rule_of(const Job& job) { return SWEEP ? RULE : job.rule; }
INLINE int power_of(const Job& job) { return SWEEP && POWER >= 0 ? POWER : job.power; }

template <class Span>
INLINE Real least(Span& d) {
  Real best = infinity();
  d.read([&](Real value, int) { best = min(best, value); });
  return least_lane<Span::LANES>(best);
}

template <class Span>
INLINE int first_at(Span& d, Real wanted) {
  int first = NO_CENTER;
  d.read([&](Real value, int c) { first = value == wanted ? min(first, c) : first; });
  return least_lane<Span::LANES>(first);
}

// Never above the true reciprocal, so that the nearest centre's ratio is clamped to exactly 1.
// With m close to 1, a ratio one rounding above would lose all its weight.
INLINE Real reciprocal_below(Real x) {
  return x > 0 ? reciprocal(max(x, SMALLEST)) * Real(SINGLE ? 1 - 0x1p-22 : 1) : infinity();
}

// A membership and its m-th power, each up to a factor that the row's centres share.
struct Affinity {
  Real plain, raised;
};

// 1 / (1 + z^(1/(m−1))) and its (m − 1)-th power, for z = d / η.
struct Typicality {
  Real plain, lesser;
};

INLINE Typicality typicality(Real z, bool square, const Job& job) {
  if (square) return {reciprocal(1 + z), reciprocal(1 + z)};
  // In logarithms, because t underflows long before t^(m−1) does.
  const Real odds = job.exponent * logarithm(z);
  const Real depth = max(odds, Real(0)) + logarithm(1 + exponential(-fabs(odds)));
  return {exponential(-depth), exponential((1 - job.m) * depth)};
}

struct Share {
  Real scale;  // of the values left in the span
  Real cost;   // this lane's part of the row's cost
};

// Gath and Geva's volumes and priors.
template <class Span>
INLINE void add_offsets(Span& d, const Model& model) {
  if constexpr (METRIC == MAHALANOBIS)
    d.update([&](Real& value, int c) { value += model.offsets[c]; });
}

// softmax(−d / T), which is both the membership and the weight.
template <class Span>
INLINE Share entropy_shares(Span& d, const Job& job, const Model& model) {
  add_offsets(d, model);
  const Real halving = job.softness * Real(0.6931471805599453);  // the distance that halves u
  const Real nearest = least(d), rate = reciprocal(halving);
  Real own = 0;
  d.update([&](Real& value, int) { own += value = exponential((nearest - value) * rate); });
  const Real scale = reciprocal(sum_lanes<1, Span::LANES>(own));
  return {scale, d.lane == 0 ? nearest + halving * logarithm(job.n_centers * scale) : 0};
}

// Klawonn and Höppner's memberships, in proportion to how far d_min / d is above a threshold.
template <class Span>
INLINE Share polynomial_shares(Span& d, const Job& job) {
  const Real beta = job.softness, nearest = least(d);
  d.update([&](Real& value, int) { value = min(nearest * reciprocal(value), Real(1)); });
  Real threshold = beta, sum, count = 0, before;
  do {  // the threshold only rises, so each round but the last drops a centre
    before = count;
    sum = count = 0;
    d.read([&](Real ratio, int) {
      sum += ratio > threshold ? ratio : 0;
      count += ratio > threshold;
    });
    sum = sum_lanes<1, Span::LANES>(sum);
    count = sum_lanes<1, Span::LANES>(count);
    threshold = max(threshold, beta * sum * reciprocal(1 + (count - 1) * beta));
  } while (__any_sync(WHOLE_WARP, count != before));

  const Real scale = (1 + (count - 1) * beta) * reciprocal(sum * (1 - beta));
  Real cost = 0;
  d.update([&](Real& value, int) {
    const Real u = min(max(value - threshold, Real(0)) * scale, Real(1));
    const Real share = u * ((1 - beta) * u + 2 * beta);
    cost += share * reciprocal(max(value, SMALLEST));
    value = SWEEP ? share : u;
  });
  const Real rest = SWEEP ? reciprocal(1 + beta) : 1;
  return {rest, rest * nearest * cost};
}

// Replaces each distance by the row's weight on that centre, or outside a sweep by its membership.
template <class Span>
INLINE Share memberships(Span& d, const Job& job, const Model& model) {
  const int rule = rule_of(job), power = power_of(job);
  if (rule == ENTROPY) return entropy_shares(d, job, model);
  if (rule == POLYNOMIAL) return polynomial_shares(d, job);
  Real cost = 0;
  if (rule == POSSIBILISTIC || (rule == DAMPED && !SWEEP)) {
    d.update([&](Real& value, int c) {
      const auto t =
          typicality(value * model.inverse_etas[c], rule == DAMPED || power == SQUARE, job);
      cost += t.lesser * min(value, LARGEST);
      value = SWEEP ? t.plain * t.lesser : t.plain;
    });
    return {1, cost};
  }

  // Ratios to the least distance cannot overflow, and one of them is 1. For a row on a centre
  // they are 0 × ∞ there; min and max drop that NaN, so such centres share the row equally.
  const Real nearest = NOISY ? min(least(d), job.noise) : least(d);
  const int winner = power == HARD ? first_at(d, nearest) : 0;
  const Real inverse = reciprocal_below(nearest);
  const auto affinity = [&](Real distance, int c) -> Affinity {
    if (power == HARD) return {Real(c == winner), Real(c == winner)};
    if (power == SQUARE) {
      const Real ratio = min(nearest * reciprocal(distance), Real(1));
      return {ratio, ratio * ratio};
    }
    // Taking the m-th power first needs two special-function instructions per pair, not three.
    const Real ratio = max(distance * inverse, Real(1));
    const Real raised = exponential((-1 - job.exponent) * logarithm(ratio));
    return {raised * min(ratio, LARGEST), raised};
  };

  Real own = NOISY && d.lane == 0 ? affinity(job.noise, NO_CENTER).plain : 0;
  d.update([&](Real& value, int c) {
    const Affinity a = affinity(value, c);
    own += a.plain;
    if (rule == DAMPED) {
      const Real t = typicality(value * model.inverse_etas[c], true, job).plain;
      cost += a.raised * t * min(value, LARGEST);
      value = a.raised * t * t;
    } else {
      value = SWEEP ? a.raised : a.plain;
    }
  });

  Real scale = 1;
  if (power != HARD) {
    const Real sum = sum_lanes<1, Span::LANES>(own);
    if (!SWEEP) scale = reciprocal(sum);
    else scale = power == SQUARE ? reciprocal(sum * sum) : exponential(-job.m * logarithm(sum));
  }
  return {scale, scale * (rule == DAMPED ? cost : nearest * own)};
}

template <class Span>
INLINE Share weigh_row(Span& d, Real weight, Real fact, const Job& job, const Model& model) {
  const Share share = memberships(d, job, model);
  return {weight * share.scale, weigh_cost(share.cost, weight, fact)};
}

// Leaves the weights, times the row's own, in the span, and returns this lane's part of the objective.
template <class Span>
INLINE Real store_weights(Span& d, Real weight, Real fact, const Job& job, const Model& model) {
  const Share share = weigh_row(d, weight, fact, job, model);
  d.update([&](Real& value, int) { value *= share.scale; });
  return share.cost;
}

template <class Span>
INLINE void write_row(Span& d, Real scale, Real* out, int count) {
  const bool in_quads = Span::WHOLE_QUADS && count % 4 == 0 && (unsigned long long)out % 16 == 0;
  Quad<Real> last = {};
  d.read([&](Real value, int c) {
    last = {{last.at[1], last.at[2], last.at[3], value * scale}};
    if (c >= count) return;
    if (!in_quads) out[c] = last.at[3];
    else if (c % 4 == 3) store_quad(out + c - 3, last);
  });
}

// Writes job.output for one row: to labels (n,), or to values (n,) or (n, C).
template <class Span>
INLINE void write_result(Span& d, long long row, const Job& job, const Model& model, int* labels,
                         Real* values) {
  const Real nearest = least(d);
  const bool valid = nearest < LARGEST, wanted = row < job.n_rows;
  if (job.output == LABELS) {
    const bool scaled = job.rule == POSSIBILISTIC || job.rule == DAMPED;
    const bool offset = METRIC == MAHALANOBIS && job.rule == ENTROPY;
    if (offset) add_offsets(d, model);
    if (scaled) d.update([&](Real& value, int c) { value *= model.inverse_etas[c]; });
    const int label = first_at(d, scaled || offset ? least(d) : nearest);
    if (wanted && d.lane == 0) labels[row] = !valid ? INVALID : job.noise < nearest ? NOISE : label;
  } else if (job.output == NEAREST) {
    if (wanted && d.lane == 0) values[row] = valid ? nearest : not_a_number();
  } else {
    Real scale = 1;
    if (job.output == MEMBERSHIPS) scale = memberships(d, job, model).scale;
    if (job.output == DISTANCES) {
      d.update([](Real& value, int) { value = sqrt(value); });
      scale = job.unit;
    }
    if (!valid) scale = not_a_number();
    if (wanted) write_row(d, scale, values + row * job.n_centers, job.n_centers);
  }
}

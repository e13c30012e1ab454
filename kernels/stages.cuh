// The stages of a pass whose rows and distances lie in memory: tiles in shared memory, or panels
// in global memory.
//   xs  (rows, X_STRIDE)  rows in the frame; with missing values, `present` starts at WIDTH
//   ds  (rows, d_stride)  distances, and then weights
//
// Geometry: X_STRIDE, LANES (per row), RESIDENT (thread blocks per multiprocessor).

struct Tile {
  Real *xs, *ds;
  int rows, padded, d_stride;  // rows is a multiple of 8, and padded of 4

  INLINE Real* row(int r) const { return xs + (long long)r * X_STRIDE; }
  INLINE Real* distances(int r) const { return ds + (long long)r * d_stride; }
};

// One of `count` threads that share a stage's work.
struct Worker {
  int index, count;
};

INLINE Real prepare_tile_row(const Tile& tile, int r) {
  MemorySpan<LANES> x{int(fresh_thread_index() % LANES), tile.row(r), WIDTH};
  return prepare_row(x, x.row + WIDTH);
}

// A thread sums ROWS × 4 centres in registers; its neighbours have the same rows and the next
// centres. Those come from the caches, which leaves shared memory to the rows. A thread block
// that has its multiprocessor to itself hides the wait by reading four features ahead; the last
// such read lands in the margin of `model.transposed`, and is dropped.
INLINE void sum_features(const Tile& tile, const Model& model, Worker worker) {
  // With 8 rows, Manhattan's differences overflow 128 registers on sm_100.
  constexpr int ROWS = METRIC == MANHATTAN && RESIDENT > 1 ? 4 : 8;
  constexpr bool AHEAD = RESIDENT == 1;
  struct Features {
    Quad<Real> of[4];
  };
  const int row_groups = tile.rows / ROWS, center_groups = tile.padded / 4;
#pragma unroll 1
  for (int item = worker.index; item < row_groups * center_groups; item += worker.count) {
    const int row = item / center_groups, center = item % center_groups * 4;
    const Real* transposed = model.transposed + center;
    const auto fetch = [&] {
      Features next;
#pragma unroll
      for (int e = 0; e < 4; ++e, transposed += tile.padded) next.of[e] = load_quad(transposed);
      return next;
    };
    Quad<Real> sums[ROWS] = {};
    Features next = AHEAD ? fetch() : Features{};
#pragma unroll(AHEAD ? 2 : 1)
    for (int f = 0; f < WIDTH; f += 4) {
      const Features v = AHEAD ? next : fetch();
      if (AHEAD) next = fetch();
#pragma unroll
      for (int i = 0; i < ROWS; ++i) {
        const Real* features = tile.row(row + i * row_groups) + f;
        const Quad<Real> x = load_quad(features),
                         present = MISSING ? load_quad(features + WIDTH) : x;
#pragma unroll
        for (int e = 0; e < 4; ++e)
#pragma unroll
          for (int j = 0; j < 4; ++j)
            sums[i].at[j] = add_feature(sums[i].at[j], x.at[e], present.at[e], v.of[e].at[j]);
      }
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
      store_quad(tile.distances(row + i * row_groups) + center, sums[i]);
  }
}

// Fills ds with the sums over features, for `finish_row`.
INLINE void measure(const Tile& tile, const Job& job, const Model& model, Worker worker) {
  if constexpr (METRIC != MAHALANOBIS) return sum_features(tile, model, worker);
#pragma unroll 1
  for (int item = worker.index; item < tile.rows * tile.padded; item += worker.count) {
    const int r = item % tile.rows;
    const long long c = item / tile.rows;
    const Real* whitener = model.whiteners + c * WIDTH * WIDTH;
    tile.distances(r)[c] =
        c < job.n_centers ? mahalanobis(tile.row(r), model.centers + c * WIDTH, whitener) : 0;
  }
}

// A row's lanes together measure it against one centre, by differences.
INLINE Real exact_distance(const Tile& tile, int r, const Real* center) {
  Real sum = 0;
#pragma unroll 2
  for (int f = fresh_thread_index() % LANES * 4; f < WIDTH; f += 4 * LANES) {
    const Quad<Real> x = load_quad(tile.row(r) + f), v = load_quad(center + f);
#pragma unroll
    for (int e = 0; e < 4; ++e) sum += (x.at[e] - v.at[e]) * (x.at[e] - v.at[e]);
  }
  return sum_lanes<1, LANES>(sum);
}

// Turns row r's sums into squared distances. The whole warp calls it.
//
// The expansion cancels where d < (|x|² + |v|²) / 64, which implies d < |x|² / 24; those pairs
// are measured again. Clustered data has one in most rows, so each lane lists its own in a bit
// mask and the warp's rows go through their lists side by side.
INLINE MemorySpan<LANES> finish_row(const Tile& tile, int r, Real fact, const Model& model) {
  const int lane = fresh_thread_index() % LANES;
  Real* d = tile.distances(r);
  const Real limit = fact * Real(1. / 24);
  const auto center_of = [&](int start, int bit) {
    return start + 4 * (bit / 4 * LANES + lane) + bit % 4;
  };
#pragma unroll 1
  for (int start = 0; start < tile.padded; start += 32 * LANES) {
    unsigned doubtful = 0;
#pragma unroll
    for (int bit = 0; bit < 32; bit += 4) {
      const int c = center_of(start, bit);
      if (tile.padded % (32 * LANES) && c >= tile.padded) break;
      Quad<Real> quad = load_quad(d + c);
      const Quad<Real> base = load_quad(model.bases + c);
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        quad.at[e] = finish_distance(quad.at[e] + base.at[e], fact);
        if (EXPANDED && quad.at[e] < limit) doubtful |= 1u << (bit + e);
      }
      store_quad(d + c, quad);
    }
    while (EXPANDED && __any_sync(WHOLE_WARP, doubtful)) {
      const int own = doubtful ? center_of(start, __ffs(doubtful) - 1) : NO_CENTER;
      const int c = least_lane<LANES>(own);
      const Real exact =
          exact_distance(tile, r, model.centers + (c == NO_CENTER ? 0ll : c) * WIDTH);
      if (doubtful && own == c) {
        d[c] = exact;
        doubtful &= doubtful - 1;
      }
    }
  }
  return {lane, d, tile.padded};
}

// Adds Σ weight (x − v)(x − v)ᵀ to the 4 × 4 blocks on and below the diagonal of
// (padded, WIDTH, WIDTH) matrices. Row r goes to slot r % splits; slots are `slot_size` apart.
INLINE void add_scatter(const Tile& tile, const Job& job, const Model& model, Worker worker,
                        int splits, double* scatter, long long slot_size) {
  constexpr int SIDE = WIDTH / 4, BLOCKS = SIDE * (SIDE + 1) / 2;
  constexpr int SHORT_RUN = 1024;  // rows that are summed in Real
#pragma unroll 1
  for (long long item = worker.index; item < 1ll * BLOCKS * job.n_centers * splits;
       item += worker.count) {
    int i = 0, j = item % BLOCKS;
    while (j > i) j -= ++i;
    const long long c = item / BLOCKS % job.n_centers;
    const int split = item / BLOCKS / job.n_centers;
    const Quad<Real> v_i = load_quad(model.centers + c * WIDTH + 4 * i);
    const Quad<Real> v_j = load_quad(model.centers + c * WIDTH + 4 * j);
    double* out = scatter + split * slot_size + (c * WIDTH + 4 * i) * WIDTH + 4 * j;
#pragma unroll 1
    for (int r = split; r < tile.rows;) {
      Real sums[4][4] = {};
#pragma unroll 1
      for (const int stop = min(r + SHORT_RUN, tile.rows); r < stop; r += splits) {
        const Quad<Real> x_i = load_quad(tile.row(r) + 4 * i), x_j = load_quad(tile.row(r) + 4 * j);
        const Real weight = tile.distances(r)[c];
#pragma unroll
        for (int a = 0; a < 4; ++a)
#pragma unroll
          for (int b = 0; b < 4; ++b)
            sums[a][b] += weight * (x_i.at[a] - v_i.at[a]) * (x_j.at[b] - v_j.at[b]);
      }
#pragma unroll
      for (int a = 0; a < 4; ++a)
#pragma unroll
        for (int b = 0; b < 4; ++b) out[a * WIDTH + b] += sums[a][b];
    }
  }
}

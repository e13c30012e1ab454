// A fused pass for middling D × C: a thread block takes TILE_ROWS rows at a time through shared
// memory, as two register-blocked products with the memberships between them. The arguments are
// those of rows.cu, but for
//   partial  (gridDim.x, SPLITS, SLOT)  (PADDED, TABLE_WIDTH) sums, any scatter, then the costs
// Over many tiles, a thread holds the sums of SUM_CENTERS centres × SUM_COLUMNS columns in
// registers. Where fewer than all threads cover the table, SPLITS teams share a tile's rows.
//
// Geometry: that of stages.cuh, PADDED, TILE_ROWS, D_STRIDE, COLUMNS, SUM_CENTERS, SUM_COLUMNS,
// SPLITS, SHARED_BYTES.

constexpr int CENTER_GROUPS = PADDED / SUM_CENTERS, COLUMN_GROUPS = COLUMNS / SUM_COLUMNS;
constexpr int TEAM = CENTER_GROUPS * COLUMN_GROUPS;
// The mass comes in parts, spread over the slots and over the table's last columns.
constexpr int MASS_PARTS = THREADS / (PADDED / 4);
constexpr int TABLE_WIDTH = COLUMNS + (MISSING ? 0 : (MASS_PARTS + SPLITS - 1) / SPLITS);
constexpr int TABLE = PADDED * TABLE_WIDTH;
constexpr long long SCATTER = METRIC == MAHALANOBIS ? 1ll * PADDED * WIDTH * WIDTH : 0;
constexpr long long SLOT = TABLE + SCATTER + WARPS;
static_assert(TILE_ROWS * LANES == THREADS && TEAM * SPLITS <= THREADS);

// Each thread's mass and cost are kept here too, since the sums want every register that lasts.
struct Shared {
  Real xs[TILE_ROWS * X_STRIDE], ds[TILE_ROWS * D_STRIDE];
  Quad<Real> masses[THREADS];
  Real costs[THREADS];
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// A thread's part of the sums. Its quads are a whole group apart, so that neighbouring threads
// read neighbouring quads.
struct Sums {
  static constexpr bool ROOM_TO_UNROLL = SUM_CENTERS * SUM_COLUMNS < 128;
  Real sums[SUM_CENTERS][SUM_COLUMNS] = {};

  struct Place {
    unsigned thread = fresh_thread_index(), split = thread / TEAM;
    unsigned first_center = thread % TEAM / COLUMN_GROUPS * 4,
             first_column = thread % COLUMN_GROUPS * 4;
  };
  INLINE static int center(int j) { return j / 4 * 4 * CENTER_GROUPS + j % 4; }
  INLINE static int column(int k) { return k / 4 * 4 * COLUMN_GROUPS + k % 4; }

  INLINE void add(const Tile& tile) {
    const Place place;
    if (place.split >= SPLITS) return;
#pragma unroll(ROOM_TO_UNROLL ? 2 : 1)
    for (int r = place.split; r < TILE_ROWS; r += SPLITS) {
      Quad<Real> x[SUM_COLUMNS / 4];
#pragma unroll
      for (int k = 0; k < SUM_COLUMNS; k += 4)
        x[k / 4] = load_quad(tile.row(r) + place.first_column + column(k));
#pragma unroll
      for (int j = 0; j < SUM_CENTERS; j += 4) {
        const Quad<Real> weight = load_quad(tile.distances(r) + place.first_center + center(j));
#pragma unroll
        for (int e = 0; e < 4; ++e)
#pragma unroll
          for (int k = 0; k < SUM_COLUMNS; ++k) sums[j + e][k] += weight.at[e] * x[k / 4].at[k % 4];
      }
    }
  }

  INLINE void hand_in(double* slots) const {
    const Place place;
    if (place.split >= SPLITS) return;
    double* out =
        slots + place.split * SLOT + place.first_center * TABLE_WIDTH + place.first_column;
#pragma unroll
    for (int j = 0; j < SUM_CENTERS; ++j)
#pragma unroll
      for (int k = 0; k < SUM_COLUMNS; ++k) out[center(j) * TABLE_WIDTH + column(k)] += sums[j][k];
  }
};

// A thread's part of the masses: a quad of centres, over every MASS_PARTS-th row.
struct Masses {
  Quad<Real>* all;

  struct Place {
    unsigned thread = fresh_thread_index(), part = thread / (PADDED / 4),
             center = thread % (PADDED / 4) * 4;
  };

  INLINE void add(const Tile& tile) {
    const Place place;
    if (MISSING || place.part >= MASS_PARTS) return;
    Quad<Real> masses = all[place.thread];
#pragma unroll 4
    for (int r = place.part; r < TILE_ROWS; r += MASS_PARTS) {
      const Quad<Real> weight = load_quad(tile.distances(r) + place.center);
#pragma unroll
      for (int e = 0; e < 4; ++e) masses.at[e] += weight.at[e];
    }
    all[place.thread] = masses;
  }

  INLINE void hand_in(double* slots) const {
    const Place place;
    if (MISSING || place.part >= MASS_PARTS) return;
    double* out = slots + place.part % SPLITS * SLOT + COLUMNS + place.part / SPLITS;
#pragma unroll
    for (int e = 0; e < 4; ++e) out[(place.center + e) * TABLE_WIDTH] += all[place.thread].at[e];
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    fused(const Job job, const Input* __restrict__ rows, const Weight* __restrict__ weights,
          const Real* __restrict__ packed, double* __restrict__ partial, int* __restrict__ labels,
          Real* __restrict__ values) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_bytes);
  const Tile tile{shared.xs, shared.ds, TILE_ROWS, PADDED, D_STRIDE};
  const Model model(packed, PADDED);
  // Functions and not values, so that they hold no register between their uses.
  const auto worker = [] { return Worker{int(fresh_thread_index()), THREADS}; };
  const auto own_row = [] { return int(fresh_thread_index() / LANES); };
  const auto slots = [&] { return partial + fresh_block_index() * (SPLITS * SLOT); };
  const auto first_row = [](unsigned turn) {
    return (1ll * turn * gridDim.x + fresh_block_index()) * TILE_ROWS;
  };

  // The padding is zeroed once. Loads never write to it, so they need not wait for this.
  for (int f = D + threadIdx.x % LANES; f < X_STRIDE; f += LANES) tile.row(own_row())[f] = 0;

  for (unsigned turn = 0; first_row(turn) < job.n_rows;) {
    Sums sums;
    Masses masses{shared.masses};
    shared.masses[fresh_thread_index()] = {};
    shared.costs[fresh_thread_index()] = 0;
    do {
      load_tile<TILE_ROWS, X_STRIDE>(tile.xs, rows, first_row(turn), job, model);
      __syncthreads();  // the rows are in
      const Real fact = prepare_tile_row(tile, own_row());
      if constexpr (REWRITES_ROWS) __syncthreads();  // the rows are rewritten
      measure(tile, job, model, worker());
      __syncthreads();  // the distances are in
      const int r = own_row();
      const Real weight = Window<TILE_ROWS>(first_row(turn), job).weight(weights, r, job);
      MemorySpan<LANES> d = finish_row(tile, r, fact, model);
      if constexpr (SWEEP) {
        const Real cost = store_weights(d, weight, fact, job, model);
        shared.costs[fresh_thread_index()] += cost;
        __syncthreads();  // the weights are in
        sums.add(tile);
        masses.add(tile);
        if constexpr (METRIC == MAHALANOBIS)
          add_scatter(tile, job, model, worker(), SPLITS, slots() + TABLE, SLOT);
      } else {
        write_result(d, first_row(turn) + r, job, model, labels, values);
      }
      __syncthreads();  // the tile may be overwritten
    } while (++turn % job.steps && first_row(turn) < job.n_rows);

    if constexpr (SWEEP) {
      sums.hand_in(slots());
      masses.hand_in(slots());
      add_costs(slots() + TABLE + SCATTER, shared.costs[fresh_thread_index()]);
    }
  }
}

// A pass in which a row sees only a few centres: its k nearest, or those on a list. It follows
// load_panel, and without lists cuBLAS's first product. The host then launches:
//   rank_panel    ds or lists -> each row's nearest centres, and its weights in `shares`
//   gather_panel  shares, xs -> (batches, padded, X_STRIDE) sums, in place of the second product
// `shares` is (batches, padded, steps), a batch being `steps` rows. It is zero between panels.
// A warp takes a row, and then a centre's line of `shares`, so no two threads add to one sum.

// Mirrored by `LISTING` in lists.py.
struct Listing {
  int k;                    // centres that a row sees
  int ranked, keep;         // of those, how many are put in order, and how many are written out
  int n_lists;              // 0 if a row sees its k nearest
  int stride, d_stride;     // of `near` and `names`, and of `ds`; multiples of 4
};

// The lane that a MemorySpan gives entry j. Only it writes that entry, so no barrier is needed.
INLINE bool owns(int j) { return j / 4 % WARP == threadIdx.x % WARP; }

// Fills row r of ds with the distances to a list's centres: infinite for a gap, and after the end.
INLINE MemorySpan<LANES> measure_list(const Tile& tile, int r, const int* list, const Job& job,
                                      const Listing& listing, const Model& model) {
  Real* d = tile.distances(r);
#pragma unroll 2
  for (int j = 0; j < listing.stride; ++j) {
    const unsigned c = list && j < listing.k ? list[j] : -1;
    Real distance = infinity();
    if (c < job.n_centers) distance = exact_distance(tile, r, model.centers + 1ll * c * WIDTH);
    if (owns(j)) d[j] = distance;
  }
  return {int(threadIdx.x % WARP), d, listing.stride};
}

// Writes the nearest centres in order, the lower number first among equals.
INLINE void rank(MemorySpan<LANES>& d, const int* list, const Listing& listing, Real* near,
                 int* names) {
  Real last = -infinity();
  int last_name = -1;
#pragma unroll 1
  for (int j = 0; j < (listing.ranked + 3) / 4 * 4; ++j) {
    Real best = infinity();
    int name = NO_CENTER;
    if (j < listing.ranked) {
      d.read([&](Real value, int i) {
        if (!(value >= last && value <= best && value < LARGEST)) return;
        const int c = list ? list[i] : i;
        if ((value > last || c > last_name) && (value < best || c < name)) best = value, name = c;
      });
      last = least_lane<LANES>(best);
      name = last_name = least_lane<LANES>(best == last ? name : NO_CENTER);
      best = last;
    }
    if (owns(j)) near[j] = best, names[j] = name == NO_CENTER ? INVALID : name;
  }
}

//   lists    (n_lists, k), groups (n,) or null for a list per row    in
//   near, names      (gridDim.x × WARPS, stride)                     a warp's scratch
//   shares, costs    added to, unless `shares` is null
//   centers, squared (n, keep)                                       out
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT + 1)
    rank_panel(const Job job, int n_padded, const Listing listing,
               const Weight* __restrict__ weights, const Real* __restrict__ packed,
               Real* __restrict__ xs, Real* __restrict__ ds, const Real* __restrict__ facts,
               const int* __restrict__ lists, const int* __restrict__ groups,
               Real* __restrict__ near, int* __restrict__ names, Real* __restrict__ shares,
               double* __restrict__ costs, int* __restrict__ centers, Real* __restrict__ squared) {
  const Tile tile{xs, ds, n_padded, job.padded, listing.d_stride};
  const Model model(packed, job.padded);
  const int warp = grid_worker().index / WARP;
  near += 1ll * warp * listing.stride;
  names += 1ll * warp * listing.stride;
  double cost = 0;
  for (int r = warp; r < job.n_rows; r += gridDim.x * WARPS) {
    const unsigned group = groups ? groups[r] : r;
    const int* list = group < listing.n_lists ? lists + 1ll * group * listing.k : nullptr;
    MemorySpan<LANES> d = listing.n_lists ? measure_list(tile, r, list, job, listing, model)
                                          : finish_row(tile, r, facts[r], model);
    rank(d, list, listing, near, names);

    MemorySpan<LANES> seen{d.lane, near, (listing.ranked + 3) / 4 * 4};
    seen.read([&](Real value, int j) {
      if (j >= listing.keep) return;
      centers[1ll * r * listing.keep + j] = names[j];
      squared[1ll * r * listing.keep + j] = value;
    });
    if (!shares) continue;
    cost += store_weights(seen, Window<1>(r, job).weight(weights, 0, job), facts[r], job, model);
    Real* batch = shares + 1ll * (r / job.steps) * job.padded * job.steps + r % job.steps;
    seen.read([&](Real value, int j) {
      if (names[j] != INVALID) batch[1ll * names[j] * job.steps] = value;
    });
  }
  if (shares) add_costs(costs + blockIdx.x * WARPS, cost);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT + 1)
    gather_panel(const Job job, int n_padded, const Real* __restrict__ xs,
                 Real* __restrict__ shares, Real* __restrict__ products) {
  constexpr int RUN = 4 * WARP;  // values that a warp reads at once
  constexpr int MOST = SINGLE ? 8 : 4, NEEDED = (X_STRIDE + RUN - 1) / RUN;
  constexpr int QUADS = NEEDED < MOST ? NEEDED : MOST;  // of sums, in a lane's registers
  const int own = threadIdx.x % WARP * 4, lines = n_padded / job.steps * job.padded;
  for (int line = grid_worker().index / WARP; line < lines; line += gridDim.x * WARPS) {
    Real* weights = shares + 1ll * line * job.steps;
    const Real* rows = xs + 1ll * (line / job.padded) * job.steps * X_STRIDE;
#pragma unroll 1
    for (int first = own; first - own < X_STRIDE; first += QUADS * RUN) {
      Quad<Real> sums[QUADS] = {};
#pragma unroll 1
      for (int start = 0; start < job.steps; start += RUN) {
        const Quad<Real> quad =
            start + own < job.steps ? load_quad(weights + start + own) : Quad<Real>{};
        const bool any = quad.at[0] != 0 || quad.at[1] != 0 || quad.at[2] != 0 || quad.at[3] != 0;
        if (any && first - own + QUADS * RUN >= X_STRIDE) store_quad(weights + start + own, {});
        for (unsigned left = __ballot_sync(WHOLE_WARP, any); left; left &= left - 1) {
          const int lane = __ffs(left) - 1;
#pragma unroll
          for (int e = 0; e < 4; ++e) {
            const Real weight = __shfl_sync(WHOLE_WARP, quad.at[e], lane);
            if (weight == 0) continue;
            const Real* row = rows + 1ll * (start + 4 * lane + e) * X_STRIDE + first;
#pragma unroll
            for (int q = 0; q < QUADS; ++q) {
              if (first + q * RUN >= X_STRIDE) continue;
              const Quad<Real> x = load_quad(row + q * RUN);
#pragma unroll
              for (int f = 0; f < 4; ++f) sums[q].at[f] += weight * x.at[f];
            }
          }
        }
      }
#pragma unroll
      for (int q = 0; q < QUADS; ++q)
        if (first + q * RUN < X_STRIDE)
          store_quad(products + 1ll * line * X_STRIDE + first + q * RUN, sums[q]);
    }
  }
}

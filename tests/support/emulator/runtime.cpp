// Executes a grid on one host thread: block after block, with a coroutine per CUDA thread.
// Kernels are built with -fsanitize=thread, and the hooks that GCC then calls before each load and
// store are the ones at the end of this file.
#undef _FORTIFY_SOURCE  // it forbids a longjmp to another stack
#include <setjmp.h>
#include <ucontext.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

alignas(16) unsigned char shared_bytes[228 << 10];

// Both are mirrored in kernels.py.
struct Argument {
  uintptr_t start, size, item, writable;
};
struct Launch {
  void (*call)(void**);
  void** values;
  const Argument* arrays;
  uintptr_t n_arrays, grid, threads, shared_size, backwards;
  void* fault_at;
  char fault[160];
};

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;

enum Stop { TRADE, WARP_BARRIER, BLOCK_BARRIER, END };

struct Thread {
  jmp_buf context;
  bool idle;  // waiting at the top of `serve`, and so reusable
  Stop stop;
  int line, bits;
  unsigned long given, taken;
  alignas(16) char stack[48 << 10];
};

// Who touched a cell, and when. `reach` has the bits in which the touching threads' numbers differ.
struct Touch {
  uint32_t who, reach, when;
};
struct Cell {
  Touch write, read;
};
struct Memory {
  Argument span;
  std::vector<Cell> cells;
};

Thread threads[MOST_THREADS];
std::vector<Memory> memories;  // shared memory is the first
Launch* launch;
unsigned block, current;
uint32_t clock_now, block_met, warp_met[MOST_THREADS / WARP];  // the clock ticks at barriers
jmp_buf scheduler, failure;

[[noreturn]] void fail(const char* what, void* at = nullptr, int line = 0) {
  int used = snprintf(launch->fault, sizeof launch->fault, "%s (block %u, thread %u)", what, block,
                      current);
  if (line) snprintf(launch->fault + used, sizeof launch->fault - used, " at line %d", line);
  launch->fault_at = at;
  _longjmp(failure, 1);
}

void pause(Stop stop, int line) {
  Thread& self = threads[current];
  self.stop = stop;
  self.line = line;
  if (!_setjmp(self.context)) _longjmp(scheduler, 1);
}

void serve() {
  while (true) {
    threads[current].idle = false;
    launch->call(launch->values);
    threads[current].idle = true;
    pause(END, 0);
  }
}

void advance(unsigned index, bool starting) {
  current = index;
  Thread& thread = threads[index];
  if (_setjmp(scheduler)) return;
  if (!starting || thread.idle) _longjmp(thread.context, 1);
  ucontext_t fresh;
  getcontext(&fresh);
  fresh.uc_stack.ss_sp = thread.stack;
  fresh.uc_stack.ss_size = sizeof thread.stack;
  makecontext(&fresh, serve, 0);
  setcontext(&fresh);
}

unsigned in_order(unsigned i, unsigned count) { return launch->backwards ? count - 1 - i : i; }

Stop common_stop(const Thread* group, unsigned count) {
  for (unsigned i = 1; i < count; ++i)
    if (group[i].stop != group->stop || group[i].line != group->line)
      fail("divergent barrier", nullptr, group->line ? group->line : group[i].line);
  return group->stop;
}

void run_warp(unsigned warp, bool starting) {
  for (Thread* lanes = threads + warp * WARP;; starting = false) {
    for (unsigned i = 0; i < WARP; ++i) advance(warp * WARP + in_order(i, WARP), starting);
    const Stop stop = common_stop(lanes, WARP);
    if (stop >= BLOCK_BARRIER) return;
    if (stop == WARP_BARRIER) warp_met[warp] = ++clock_now;  // a trade orders no memory
    unsigned long any = 0;
    for (unsigned i = 0; i < WARP; ++i) any |= lanes[i].given;
    for (unsigned i = 0; i < WARP; ++i)
      lanes[i].taken = lanes[i].bits < 0 ? any : lanes[(i ^ lanes[i].bits) % WARP].given;
  }
}

void run_block() {
  memories[0].cells.assign(launch->shared_size / 4, {});
  const unsigned warps = launch->threads / WARP;
  for (bool starting = true;; starting = false) {
    block_met = ++clock_now;
    for (unsigned i = 0; i < warps; ++i) run_warp(in_order(i, warps), starting);
    if (common_stop(threads, launch->threads) == END) return;
  }
}

// Whether every schedule puts that touch before what thread `me` does now.
inline bool precedes(const Touch& touch, uint32_t me) {
  const uint32_t apart = touch.reach | (touch.who ^ me);
  if (!touch.when || !apart) return true;
  if (apart < WARP && touch.when < warp_met[current / WARP]) return true;
  return apart < MOST_THREADS && touch.when < block_met;
}

inline void access(void* pointer, uintptr_t size, bool writing, void* at) {
  const uintptr_t address = uintptr_t(pointer);
  if (address - uintptr_t(threads[current].stack) < sizeof threads->stack) return;
  for (Memory& memory : memories) {
    const uintptr_t offset = address - memory.span.start;
    if (offset >= memory.span.size || offset + size > memory.span.size) continue;
    if (!memory.span.writable) return writing ? fail("write to a const argument", at) : void();
    const bool shared = &memory == &memories[0];
    const uint32_t me = block * MOST_THREADS + current;
    const int shift = __builtin_ctzl(memory.span.item);
    for (uintptr_t i = offset >> shift; i <= (offset + size - 1) >> shift; ++i) {
      auto& [write, read] = memory.cells[i];
      if (!precedes(write, me) || (writing && !precedes(read, me)))
        fail(shared ? "race in shared memory" : "race in global memory", at);
      if (shared && !writing && !write.when) fail("read of unwritten shared memory", at);
      if (writing) write = {me, 0, clock_now};
      else read = {me, precedes(read, me) ? 0 : read.reach | (read.who ^ me), clock_now};
    }
    return;
  }
  fail(writing ? "write out of bounds" : "read out of bounds", at);
}

}  // namespace

namespace emulator {

struct Index {
  unsigned x;
};
Index thread_index() { return {current}; }
Index block_index() { return {block}; }
Index grid_size() { return {unsigned(launch->grid)}; }

void barrier(bool whole_block, int line) {
  pause(whole_block ? BLOCK_BARRIER : WARP_BARRIER, line);
}

unsigned long trade(unsigned mask, unsigned long value, int bits, int line) {
  if (mask != ~0u) fail("partial warps are not emulated", nullptr, line);
  threads[current].given = value;
  threads[current].bits = bits;
  pause(TRADE, line);
  return threads[current].taken;
}

// Moves a result by up to a unit in the last place, as a card's approximations do. Powers of two,
// zero and infinity stay exact there too.
float roughen(float exact) {
  uint32_t bits = __builtin_bit_cast(uint32_t, exact);
  if (bits << 9 && exact == exact) bits += (bits * 2654435761u >> 16) % 3 - 1;
  return __builtin_bit_cast(float, bits);
}

}  // namespace emulator

extern "C" {

// Returns whether the grid ran without a fault.
bool run_grid(Launch* wanted) {
#ifdef __SSE__
  // CuPy compiles with -ftz=true. Unlike a card's, this flushes subnormal doubles too.
  struct Flushing {
    const unsigned before = _mm_getcsr();
    Flushing() { _mm_setcsr(before | 0x8040); }
    ~Flushing() { _mm_setcsr(before); }
  } flushing;
#endif
  launch = wanted;
  clock_now = 0;
  memset(warp_met, 0, sizeof warp_met);
  memories.assign(1, {{uintptr_t(shared_bytes), launch->shared_size, 4, true}, {}});
  for (const Argument* a = launch->arrays; a < launch->arrays + launch->n_arrays; ++a)
    memories.push_back({*a, std::vector<Cell>(a->writable ? a->size / a->item : 0)});
  if (_setjmp(failure)) return false;
  for (unsigned i = 0; i < launch->grid; ++i) {
    block = in_order(i, launch->grid);
    run_block();
  }
  return true;
}

#define HERE __builtin_return_address(0)
#define SIZED(n)                                              \
  void __tsan_read##n(void* p) { access(p, n, false, HERE); } \
  void __tsan_write##n(void* p) { access(p, n, true, HERE); }
SIZED(1) SIZED(2) SIZED(4) SIZED(8) SIZED(16) void __tsan_read_range(void* p, size_t n) {
  access(p, n, false, HERE);
}
void __tsan_write_range(void* p, size_t n) { access(p, n, true, HERE); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1() { fail("misaligned access", HERE); }
void __ubsan_handle_out_of_bounds() { fail("index out of bounds", HERE); }

}  // extern "C"

// Runs a kernel's grid on the CPU, one thread after another. Every kernel shares this one library.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

struct dim3 { unsigned x, y, z; };
dim3 threadIdx, blockIdx, blockDim, gridDim;

// A kernel with barriers runs each thread of a block as a fiber, which yields at every barrier.
// ucontext only starts a fiber: switching with it costs a system call, and _longjmp does not.
constexpr unsigned MAX_THREADS = 1024, FIBER_STACK = 1 << 16;
static jmp_buf scheduler, fibers[MAX_THREADS];
static bool started[MAX_THREADS];
static enum State { READY, WAITING, ENDED } states[MAX_THREADS];
static void (*running_kernel)(void**);
static void** running_args;

static void yield(State why) {
  states[threadIdx.x] = why;
  if (!_setjmp(fibers[threadIdx.x])) _longjmp(scheduler, 1);
}

void __syncthreads() { yield(WAITING); }
void __syncwarp() { yield(READY); }  // each other ready thread has a turn before this one's next

static void fiber_main() {
  for (;;) {
    running_kernel(running_args);
    yield(ENDED);  // until the next block
  }
}

__attribute__((noinline)) static void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  if (started[thread]) _longjmp(fibers[thread], 1);
  started[thread] = true;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_size = FIBER_STACK + 64 * thread;  // uneven, or all stacks share a few cache lines
  start.uc_stack.ss_sp = malloc(start.uc_stack.ss_size);
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

// False when some threads ended while others waited at a barrier.
static bool run_block_with_barriers(unsigned threads) {
  for (;;) {
    unsigned count[3] = {threads, 0, 0};
    for (unsigned thread = 0; thread < threads; ++thread) states[thread] = READY;
    while (count[READY]) {
      for (unsigned thread = 0; thread < threads; ++thread) {
        if (states[thread] != READY) continue;
        resume(thread);
        --count[READY];
        ++count[states[thread]];
      }
    }
    if (count[ENDED]) return count[ENDED] == threads;
  }
}

extern "C" bool run_grid(void (*kernel)(void**), unsigned blocks, unsigned threads, void** args, bool barriers) {
  gridDim = {blocks, 1, 1};
  blockDim = {threads, 1, 1};
  running_kernel = kernel;
  running_args = args;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (barriers) {
      if (!run_block_with_barriers(threads)) return false;
    } else {
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel(args);
    }
  }
  return true;
}

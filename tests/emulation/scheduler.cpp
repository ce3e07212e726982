// Runs a grid one block at a time. Each thread runs until it finishes or meets a barrier.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "races.h"

constexpr size_t kSharedBytes = 48 * 1024, kStackBytes = 64 * 1024;
constexpr unsigned kMostThreads = 1024;

namespace torch_gradops::cuda {
alignas(16) thread_local unsigned char shared_memory[kSharedBytes];
}

namespace {

// Floats made of this byte are NaN, so a result that used unwritten memory shows it.
constexpr unsigned char kPoison = 0xff;

struct Fibre {
  ucontext_t context;
  std::unique_ptr<unsigned char[]> stack{new unsigned char[kStackBytes]};
  bool finished = false;
};

struct Block {
  ucontext_t scheduler;
  std::vector<Fibre> fibres{kMostThreads};
  const std::function<void()>* body = nullptr;
};
thread_local Block block;

void yield() { swapcontext(&block.fibres[threadIdx.x].context, &block.scheduler); }

// A fibre serves its thread of every block in turn.
void serve() {
  for (;; yield()) {
    (*block.body)();
    block.fibres[threadIdx.x].finished = true;
  }
}

// Alternate blocks run their threads backwards, which exposes a missing barrier either way round.
void run_block() {
  for (unsigned i = 0; i < blockDim.x; ++i) block.fibres[i].finished = false;
  races::begin_block();
  for (bool waiting = true; waiting; races::pass_barrier()) {
    waiting = false;
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = blockIdx.x % 2 == 0 ? turn : blockDim.x - 1 - turn;
      Fibre& fibre = block.fibres[threadIdx.x];
      if (fibre.finished) continue;
      races::watch(threadIdx.x, {fibre.stack.get(), kStackBytes});
      swapcontext(&block.scheduler, &fibre.context);
      races::stop();
      waiting |= !fibre.finished;
    }
  }
}

}  // namespace

void __syncthreads() { yield(); }

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  if (config.dynamicSmemBytes > kSharedBytes || config.blockDim.x - 1 >= kMostThreads) {
    return cudaErrorInvalidConfiguration;
  }
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  block.body = &thread;
  for (unsigned i = 0; i < blockDim.x; ++i) {
    Fibre& fibre = block.fibres[i];
    getcontext(&fibre.context);
    fibre.context.uc_stack = {fibre.stack.get(), 0, kStackBytes};
    makecontext(&fibre.context, serve, 0);
  }
  unsigned char* shared = torch_gradops::cuda::shared_memory;
  std::fill_n(shared, kSharedBytes, kPoison);
  races::begin_grid({shared, kSharedBytes});
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    std::fill_n(shared, config.dynamicSmemBytes, kPoison);
    run_block();
  }
  races::end_grid();
  if (std::any_of(shared + config.dynamicSmemBytes, shared + kSharedBytes,
                  [](unsigned char byte) { return byte != kPoison; })) {
    throw std::runtime_error("a kernel wrote past its shared memory");
  }
  return cudaSuccess;
}

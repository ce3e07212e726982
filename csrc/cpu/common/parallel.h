// Loops on PyTorch's thread pool.
#pragma once

#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <vector>

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// Work, in elements, beyond which another thread repays waking. It is ATen's figure.
inline constexpr int64_t kGrainElements = 32768;

// How many threads a job that touches this many elements should use.
inline int64_t threads_for(int64_t elements) {
  if (elements <= kGrainElements) return 1;
  return std::min<int64_t>((elements - 1) / kGrainElements + 1, at::get_num_threads());
}

// Calls body(begin, end) on at most `threads` disjoint ranges that cover [0, count).
//
// at::parallel_for is a header template that turns serial without -fopenmp, and starts a second
// pool under another compiler's OpenMP. The C entry point runs inside LibTorch and does neither.
template <typename Body>
void parallel_for(int64_t count, int64_t threads, const Body& body) {
  if (threads <= 1 || count <= 1) return body(int64_t{0}, count);
  struct Shared {
    const Body& body;
    std::atomic_flag failed;
    std::exception_ptr error;
  } shared{body, {}, nullptr};
  const auto call = [](int64_t begin, int64_t end, void* context) {
    auto& state = *static_cast<Shared*>(context);
    try {
      state.body(begin, end);
    } catch (...) {
      if (!state.failed.test_and_set()) state.error = std::current_exception();
    }
  };
  torch_parallel_for(0, count, (count + threads - 1) / threads, call, &shared);
  if (shared.error) std::rethrow_exception(shared.error);
}

// Calls body(outer, item) for `items` items of each of `outers`, with no division for each call.
template <typename Body>
void parallel_for_each(int64_t outers, int64_t items, int64_t threads, const Body& body) {
  parallel_for(outers * items, threads, [&](int64_t begin, int64_t end) {
    for (int64_t outer = begin / items, item = begin % items; begin < end; ++begin) {
      body(outer, item);
      if (++item == items) item = 0, ++outer;
    }
  });
}

// Items of which each thread has a share. One that is done with its own helps with the next few.
class SharedRange {
 public:
  SharedRange(int64_t begin, int64_t end, int64_t threads) : shares_(threads) {
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next = begin + (end - begin) * i / threads;
      shares_[i].end = begin + (end - begin) * (i + 1) / threads;
    }
  }

  template <typename Body>
  void work_as(size_t thread, const Body& body) {
    for (size_t i = 0; i < std::min<size_t>(shares_.size(), 4); ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      for (int64_t item = share.next++; item < share.end; item = share.next++) body(item);
    }
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  std::vector<Share> shares_;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

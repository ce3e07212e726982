// Max pooling's gradient on the CPU.
#include "core/pool/jobs.h"
#include "cpu/common/parallel.h"
#include "cpu/common/simd.h"
#include "cpu/common/target.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

// Adds a run of adjacent elements until one names a pixel from `limit` on, and returns how many.
template <typename T>
GRADOPS_INLINE inline int64_t add_run(T* target, int64_t target_step, int64_t pixel_step,
                                      uint64_t limit, const T* grad, const int64_t* indices,
                                      int64_t length) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < length; ++i, target += target_step) {
    if (static_cast<uint64_t>(indices[i]) >= limit) return i;
    target[indices[i] * pixel_step] += grad[i];
  }
  return length;
}

// The input is zeroed just ahead of its first use, so that it is still in cache.
template <typename T, bool kPlanar>
bool scatter_images(const Scatter job, int64_t begin, int64_t end) {
  constexpr int64_t kZeroedAhead = 8192;  // elements
  const int64_t inner = kPlanar ? 1 : job.inner, size = job.input_pixels * inner;
  T* input = static_cast<T*>(job.input) + begin * size;
  T *zeroed = input, *const input_end = input + (end - begin) * size;
  // Returns how many of this image's pixels are zeroed.
  const auto zero_past = [&](int64_t pixel) {
    if (T* wanted = input + (pixel + 1) * inner; wanted > zeroed) {
      wanted += std::min(kZeroedAhead, input_end - wanted);
      std::memset(static_cast<void*>(zeroed), 0, (wanted - zeroed) * sizeof(T));
      zeroed = wanted;
    }
    return zeroed >= input + size ? job.input_pixels : (zeroed - input) / inner;
  };
  // A plane is one run. An interleaved image has one for each pixel.
  const int64_t runs = kPlanar ? 1 : job.grad_pixels, length = kPlanar ? job.grad_pixels : inner;
  const T* grad = static_cast<const T*>(job.grad) + begin * runs * length;
  const int64_t* indices = job.indices + begin * runs * length;
  for (; input < input_end; input += size) {
    int64_t limit = zero_past(0);
    for (int64_t run = 0; run < runs; ++run, grad += length, indices += length) {
      for (int64_t i = 0;; limit = zero_past(indices[i])) {
        i += add_run(kPlanar ? input : input + i, !kPlanar, inner, limit, grad + i, indices + i,
                     length - i);
        if (i == length) break;
        if (indices[i] < 0 || indices[i] >= job.input_pixels) return false;
      }
    }
    zero_past(job.input_pixels - 1);
  }
  return true;
}

}  // namespace

void run(cpu::Target, const Scatter& job) {
  std::atomic<bool> in_range = true;
  const int64_t threads =
      threads_for(job.outer * job.inner * (job.input_pixels / 2 + 2 * job.grad_pixels));
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    const auto scatter = job.inner == 1 ? scatter_images<T, true> : scatter_images<T, false>;
    parallel_for(job.outer, threads, [&](int64_t begin, int64_t end) {
      if (!scatter(job, begin, end)) in_range = false;
    });
  });
  *job.in_range = in_range;
}

}  // namespace torch_gradops::pool

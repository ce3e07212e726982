// Max pooling's gradient on the CPU.
#ifdef CPU_CAPABILITY_DEFAULT

#include "core/pool.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

// Adds a run of adjacent elements until one names a pixel from `limit` on, and returns how many.
template <typename T>
__attribute__((noinline)) int64_t add_run(T* target, int64_t target_step, int64_t pixel_step,
                                          uint64_t limit, const T* grad, const int64_t* indices,
                                          int64_t length) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < length; ++i, target += target_step) {
    if (static_cast<uint64_t>(indices[i]) >= limit) return i;
    target[indices[i] * pixel_step] += grad[i];
  }
  return length;
}

// One plane, or one whole interleaved image. Pixels are zeroed just ahead of their first use.
template <typename T>
bool scatter_block(const Scatter& job, int64_t n, int64_t first_channel, int64_t channels) {
  constexpr int64_t kZeroedAhead = 8192;  // elements
  T* const input = job.input.at<T>(n, first_channel, 0, 0);
  int64_t zeroed = 0;  // pixels
  const auto zero_past = [&](int64_t pixel) {
    const int64_t end = std::min(pixel + ceil_div(kZeroedAhead, channels), job.input_pixels);
    std::memset(static_cast<void*>(input + zeroed * channels), 0,
                (end - zeroed) * channels * sizeof(T));
    zeroed = end;
  };
  // A plane's row is one run. An interleaved row has one for each pixel.
  const bool planar = channels == 1;
  const int64_t runs = planar ? 1 : job.width, length = planar ? job.width : channels;
  for (int64_t y = 0; y < job.height; ++y) {
    for (int64_t x = 0; x < runs; ++x) {
      const T* grad = job.grad.at<const T>(n, first_channel, y, x);
      const int64_t* indices = job.indices.at<const int64_t>(n, first_channel, y, x);
      for (int64_t i = 0;; zero_past(indices[i])) {
        i += add_run(planar ? input : input + i, !planar, channels, zeroed, grad + i, indices + i,
                     length - i);
        if (i == length) break;
        if (indices[i] < 0 || indices[i] >= job.input_pixels) return false;
      }
    }
  }
  zero_past(job.input_pixels);
  return true;
}

}  // namespace

bool run(backend::Baseline, const Scatter& job) {
  const int64_t channels = job.interleaved ? job.channels : 1;
  const int64_t per_image = job.channels / channels;
  std::atomic<bool> in_range = true;
  const int64_t threads = threads_for(job.batch * job.channels * job.input_pixels);
  parallel_for(job.batch * per_image, threads, [&](int64_t begin, int64_t end) {
    with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
      for (int64_t block = begin; block < end; ++block) {
        if (!scatter_block<T>(job, block / per_image, block % per_image, channels))
          in_range = false;
      }
    });
  });
  return in_range;
}

}  // namespace torch_gradops::pool

#endif

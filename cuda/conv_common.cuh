// What the CUDA convolution kernels share.
#pragma once

#include "core/conv.h"
#include "core/divider.h"
#include "elements.cuh"
#include "launch.cuh"

namespace torch_gradops::conv {

// A job with its two axes as the target sees them.
struct Walk : Convolution {
  Gather down;
  Gather across;

  explicit Walk(const Convolution& job)
      : Convolution(job),
        down(Gather::along(job.y, job.adjoint())),
        across(Gather::along(job.x, job.adjoint())) {}

  // The weight between two channels, each numbered within the group.
  template <typename T>
  __device__ __forceinline__ const T* weight(int group, int source_channel, int target_channel,
                                             int row, int column) const {
    const int in = adjoint() ? target_channel : source_channel;
    const int out = adjoint() ? source_channel : target_channel;
    return filter.at<const T>(group * out_channels + out, in, row, column);
  }

  template <typename T>
  __device__ __forceinline__ Accumulator<T> bias_of(int channel) const {
    if (bias == nullptr) return 0;
    return static_cast<Accumulator<T>>(static_cast<const T*>(bias)[channel]);
  }
};

// Takes the lowest digit off a mixed-radix index.
__device__ __forceinline__ int peel(int64_t& index, const Divider& radix) {
  const int64_t whole = index;
  index =
      whole <= INT32_MAX ? radix.split(static_cast<int>(whole)).quotient : whole / radix.divisor();
  return static_cast<int>(whole - index * radix.divisor());
}

// The first stage of a filter's gradient. Each piece sums a fixed range of the work into its own
// copy of the filter, laid out as HWIO. The count depends on shapes alone, so the bits do too.
struct Pieces {
  void* sums;  // accumulators
  int count;
  int64_t length;  // of a piece's range
  int64_t elements;

  // `blocks` share a piece, which is given at least `least` of the `work` if there is that much.
  static Pieces plan(const Convolution& job, int64_t work, int64_t least, int64_t blocks);

  template <typename Real>
  __device__ __forceinline__ Real* of(int piece) const {
    return static_cast<Real*>(sums) + piece * elements;
  }
};

// The second stage: adds the pieces in a fixed order, and writes the filter.
void add_pieces(const backend::Cuda& gpu, const Convolution& job, const Pieces& pieces);

}  // namespace torch_gradops::conv

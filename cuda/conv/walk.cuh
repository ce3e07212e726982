// What the CUDA convolution kernels share.
#pragma once

#include "../common/elements.cuh"
#include "../common/indices.cuh"
#include "../common/launch.cuh"
#include "core/conv/jobs.h"

namespace torch_gradops::conv {

// A job as its target sees it, so that no thread has to ask which pass it is in.
struct Walk : Convolution {
  Gather deep;
  Gather down;
  Gather across;
  Strided from;
  Strided to;
  int from_channels;  // of one group, as is the next
  int to_channels;
  // Steps through the filter, which is dense and has fewer than 2^30 elements.
  int group_step, from_step, to_step, plane_step, row_step, column_step;

  explicit Walk(const Convolution& job)
      : Convolution(job),
        deep(Gather::along(z, adjoint())),
        down(Gather::along(y, adjoint())),
        across(Gather::along(x, adjoint())),
        from(source()),
        to(target()),
        from_channels(source_channels()),
        to_channels(target_channels()),
        group_step(out_channels * filter.outer),
        from_step(adjoint() ? filter.outer : filter.channel),
        to_step(adjoint() ? filter.channel : filter.outer),
        plane_step(deep.most_taps() > 1 ? deep.tap_step * filter.plane : 0),
        row_step(down.most_taps() > 1 ? down.tap_step * filter.row : 0),
        column_step(across.most_taps() > 1 ? across.tap_step * filter.column : 0) {}

  // Where a phase's first weight of a group is. Later taps are the three steps on.
  __device__ __forceinline__ int first_weight(int group, PhaseTaps in_depth, PhaseTaps vertical,
                                              PhaseTaps horizontal) const {
    const int tap = (in_depth.first * y.taps + vertical.first) * x.taps + horizontal.first;
    return group * group_step + tap * static_cast<int>(filter.column);
  }

  template <typename T>
  __device__ __forceinline__ Accumulator<T> bias_of(int channel) const {
    if (bias == nullptr) return 0;
    return static_cast<Accumulator<T>>(static_cast<const T*>(bias)[channel]);
  }
};

// The first stage of a filter's gradient. Each piece sums a fixed range of the work into its own
// copy of the filter, laid out as DHWIO. Nothing depends on timing, so the bits repeat.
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

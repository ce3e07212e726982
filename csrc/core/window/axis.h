// Where a sliding window reads, along one axis of an image.
#pragma once

#include <algorithm>
#include <numeric>

#include "core/common/portable.h"

namespace torch_gradops::conv {

// Under these limits a position fits an int, even some dozens of steps past the image.
inline constexpr int64_t kSideLimit = int64_t{1} << 30;  // of a padded side, and of channels
inline constexpr int64_t kStepLimit = int64_t{1} << 24;  // of a stride or a dilation

// Tap j of output i reads input i * stride + j * dilation - before.
struct Axis {
  int inputs;
  int outputs;
  int taps;
  int stride;
  int dilation;
  int before;

  int64_t span() const { return int64_t{taps - 1} * dilation + 1; }

  // How far the windows reach past the input's two ends together. Negative if they stop short.
  int64_t overhang() const { return int64_t{outputs - 1} * stride + span() - inputs; }
  int64_t after() const { return std::max<int64_t>(overhang() - before, 0); }

  // TensorFlow's SAME rule: the odd pixel of padding goes after the image.
  void centre() { before = static_cast<int>(std::max<int64_t>(overhang(), 0) / 2); }
};

// The taps that one phase of a Gather uses.
struct PhaseTaps {
  int first;
  int count;
  int offset;
};

// An axis as the tensor being written sees it, so that one kernel serves a convolution and its
// adjoint and neither scatters. For k below taps(phase).count, target i * phases + phase reads
// source i * step + offset + k * spacing through tap first + k * tap_step.
struct Gather {
  Axis axis;
  bool adjoint;
  int sources;
  int targets;
  int phases;
  int step;
  int spacing;
  int tap_step;

  static Gather along(const Axis& axis, bool adjoint) {
    if (!adjoint) return {axis, false, axis.inputs, axis.outputs, 1, axis.stride, axis.dilation, 1};
    const int common = std::gcd(axis.stride, axis.dilation);
    const int spacing = axis.dilation / common, period = axis.stride / common;
    return {axis, true, axis.outputs, axis.inputs, axis.stride, 1, spacing, -period};
  }

  GRADOPS_HOST_DEVICE PhaseTaps taps(int phase) const {
    if (!adjoint) return {0, axis.taps, -axis.before};
    const int last = axis.taps - 1, period = -tap_step;
    if (phases == 1) return {last, axis.taps, axis.before - last * axis.dilation};
    for (int tap = last; tap >= 0 && tap > last - period; --tap) {
      const int position = phase + axis.before - tap * axis.dilation;
      if (position % phases == 0) return {tap, tap / period + 1, position / phases};
    }
    return {0, 0, 0};
  }

  GRADOPS_HOST_DEVICE bool has_source(int position) const {
    return static_cast<unsigned>(position) < static_cast<unsigned>(sources);
  }

  // Keeps the taps through which any of `pixels` targets of a phase reads the image. The offset is
  // that of the first of them.
  GRADOPS_HOST_DEVICE PhaseTaps reaching_sources(PhaseTaps taps, int pixels) const {
    for (; taps.count > 0 && taps.offset + (pixels - 1) * step < 0; --taps.count) {
      taps.first += tap_step;
      taps.offset += spacing;
    }
    while (taps.count > 0 && last_offset(taps) >= sources) --taps.count;
    return taps;
  }

  GRADOPS_HOST_DEVICE int last_offset(const PhaseTaps& taps) const {
    return taps.offset + (taps.count - 1) * spacing;
  }

  int most_taps() const { return ceil_div(axis.taps, std::abs(tap_step)); }
  int used_phases() const { return std::min(phases, targets); }
  int targets_per_phase() const { return ceil_div(targets, phases); }
};

}  // namespace torch_gradops::conv

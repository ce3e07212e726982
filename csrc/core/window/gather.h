// A window's axis as the tensor being written sees it.
#pragma once

#include "core/window/axis.h"

namespace torch_gradops::window {

// The taps that one phase of a Gather uses.
struct PhaseTaps {
  int first;
  int count;
  int offset;
};

// With this, one kernel serves a convolution and its adjoint, and neither scatters. For k below
// taps(phase).count, target i * phases + phase reads source i * step + offset + k * spacing through
// tap first + k * tap_step.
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

}  // namespace torch_gradops::window

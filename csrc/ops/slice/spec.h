// Turns StridedSlice's vectors and masks into a start, step and count for each axis.
#pragma once

#include <ATen/core/DimVector.h>
#include <c10/core/SymIntArrayRef.h>

#include <string_view>

#include "torch_gradops/slice.h"

namespace torch_gradops::slice {

struct Range {
  c10::SymInt start, step, count;
  int result_axis;  // -1 if the axis is dropped
};

struct Canonical {
  c10::SmallVector<Range, 6> ranges;  // one for each input axis
  c10::SymDimVector shape;            // of the result

  bool keeps_axes() const;
};

// Sizes and entries may be symbolic, even unknown until run time: nothing here guards on them.
Canonical canonicalize(std::string_view op, c10::SymIntArrayRef shape, c10::SymIntArrayRef begin,
                       c10::SymIntArrayRef end, c10::SymIntArrayRef strides,
                       const SliceMasks& masks);

}  // namespace torch_gradops::slice

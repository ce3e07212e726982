// Runs a resize, or its adjoint, on a tensor: the layout, the types and the choice of kernel.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "core/resize_axis.h"
#include "ops/tensors.h"

namespace torch_gradops::resize {

struct Resampling {
  // For messages: the operator and its names for the two arguments.
  std::string_view op, input_name, size_name;
  DataFormat format;
  Filter filter;
  Coordinates coordinates;
  bool adjoint;  // `input` is then a gradient, and `size` the forward input's
};

// Checks the arguments and returns the result, which on the meta device is only shaped.
at::Tensor resample(const Resampling& how, const at::Tensor& input, c10::SymIntArrayRef size);

}  // namespace torch_gradops::resize

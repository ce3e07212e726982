// Runs a resize, or its adjoint, on a tensor: the layout, the types and the choice of kernel.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <string_view>

#include "core/resize/axis.h"
#include "ops/framework/tensors.h"

namespace torch_gradops::resizing {

struct Resampling {
  std::string_view op;
  bool adjoint;  // the input is then a gradient, and the size the forward input's
  DataFormat format;
  size_t axes;  // how many follow format.first_side: 1 to 3, but 2 for a normalised filter
  Filter filter;
  // The forward map of the spatial axis `index`.
  c10::function_ref<Axis(size_t index, int sources, int targets)> axis;

  static const char* input_name(bool adjoint) { return adjoint ? "grad" : "input"; }
  static const char* size_name(bool adjoint) { return adjoint ? "input_size" : "size"; }

  // The start of an operator's schema.
  static std::string first_arguments(bool adjoint) {
    return c10::str("(Tensor ", input_name(adjoint), ", SymInt[] ", size_name(adjoint), ", ");
  }
};

// Whether `resample` takes an image's batch and channels with either list of sides.
bool fits_limits(const at::Tensor& image, at::IntArrayRef sources, at::IntArrayRef targets);

// Checks the arguments and returns the result, which on the meta device is only shaped.
at::Tensor resample(const Resampling& how, const at::Tensor& input, c10::SymIntArrayRef size);

// The same, for a caller with limits and messages of its own.
at::Tensor resample_unchecked(const Resampling& how, const at::Tensor& input,
                              c10::SymIntArrayRef size);

}  // namespace torch_gradops::resizing

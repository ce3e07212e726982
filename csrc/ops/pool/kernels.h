// Runs pooling's kernels on tensors that are already checked, and not empty.
#pragma once

#include <tuple>

#include "ops/window/layout.h"

namespace torch_gradops::pool {

// One call's windows. Its images are dense, or are copied to be, and results have their layout.
struct Kernels {
  const char* op;
  DataFormat format;
  at::MemoryFormat layout;
  window::Geometry geometry;

  // The mean of each window, or with `adjoint` its gradient.
  at::Tensor average(const at::Tensor& image, bool adjoint, bool counts_padding = false) const;

  // The maxima, and which pixel of its image each is.
  std::tuple<at::Tensor, at::Tensor> maximum(const at::Tensor& input) const;
  at::Tensor maximum_grad(const at::Tensor& grad, const at::Tensor& indices) const;
};

}  // namespace torch_gradops::pool

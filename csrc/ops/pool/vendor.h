// Max pooling through ATen's kernels. Tensors have NCHW axes, and results may be views.
#pragma once

#include <tuple>

#include "ops/window/sliding.h"

namespace torch_gradops::pool {

// The windows along the height, then the width.
using Plane = std::array<conv::Axis, 2>;

class Vendor {
 public:
  Vendor(const Plane& plane, conv::Padding padding);

  std::tuple<at::Tensor, at::Tensor> maximum(const at::Tensor& input) const;

  // The maximum's gradient. Fills `result`.
  void spread(const at::Tensor& grad, const at::Tensor& indices, at::Tensor& result,
              at::MemoryFormat layout) const;

 private:
  at::Tensor without_spares(const at::Tensor& pooled) const;

  conv::Pair ksize_{}, strides_{}, padding_{};
  conv::Pair spares_{};  // leading rows and columns that ATen makes and TensorFlow does not
  bool rounds_up_;
};

}  // namespace torch_gradops::pool

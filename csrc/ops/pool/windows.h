// Pooling with TensorFlow's padding, apart from autograd: checks, shapes and calls.
#pragma once

#include <tuple>

#include "ops/pool/vendor.h"

namespace torch_gradops::pool {

// An operator's checked attributes. Its methods are the CPU, CUDA and Meta kernels.
class Windows {
 public:
  Windows(const char* op, at::IntArrayRef ksize, at::IntArrayRef strides, std::string_view padding,
          std::string_view data_format);

  at::Tensor average(const at::Tensor& input) const;
  at::Tensor average_grad(const at::Tensor& grad, c10::SymIntArrayRef input_size) const;

  // The maxima, and where in its plane each was found.
  std::tuple<at::Tensor, at::Tensor> maximum(const at::Tensor& input) const;
  at::Tensor maximum_grad(const at::Tensor& grad, const at::Tensor& indices,
                          c10::SymIntArrayRef input_size) const;

  // The adjoint of maximum_grad, from differentiable operators.
  at::Tensor take(const at::Tensor& image, const at::Tensor& indices) const;

 private:
  using Shape = c10::SymDimVector;

  Shape output_shape(const char* name, c10::SymIntArrayRef input, at::ScalarType type) const;
  Shape input_shape(const at::Tensor& grad, c10::SymIntArrayRef input_size) const;

  conv::Axis axis_for(int axis, int64_t side) const;
  Plane plane_of(c10::SymIntArrayRef input) const;
  at::MemoryFormat layout_for(const at::Tensor& image) const;
  at::Tensor finish(const at::Tensor& image, const at::Tensor& like) const;

  // The average, or with `adjoint` its gradient. `input` is the forward input's shape.
  at::Tensor averaged(const at::Tensor& image, c10::SymIntArrayRef input, bool adjoint) const;

  // The gradient of the average, or with indices that of the maximum.
  at::Tensor spread(const at::Tensor& grad, const at::Tensor& indices,
                    c10::SymIntArrayRef input_size) const;

  const char* op_;
  conv::Sliding sliding_;
  conv::Pair ksize_;
};

}  // namespace torch_gradops::pool

// Pooling with TensorFlow's padding, through ATen's kernels: checks, shapes and calls.
#pragma once

#include <tuple>

#include "ops/conv_sliding.h"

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
  Shape with_spares(Shape output) const;

  // The same windows in ATen's terms. Axes are NCHW.
  conv::Pair padding_for(at::IntArrayRef input) const;
  bool rounds_up() const { return sliding_.padding == conv::Padding::kSame; }
  at::MemoryFormat layout_for(const at::Tensor& image) const;
  at::MemoryFormat fastest_layout(const at::Tensor& image) const;
  at::Tensor without_spares(const at::Tensor& pooled) const;
  at::Tensor finish(const at::Tensor& image, const at::Tensor& like) const;
  at::Tensor spread(const at::Tensor& grad, const at::Tensor& indices,
                    c10::SymIntArrayRef input_size) const;

  const char* op_;
  conv::Sliding sliding_;
  conv::Pair ksize_;
  conv::Pair spares_{};  // leading rows and columns that ATen makes and TensorFlow does not
};

}  // namespace torch_gradops::pool

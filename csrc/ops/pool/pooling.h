// Pooling with TensorFlow's padding, apart from autograd: checks, shapes and calls.
#pragma once

#include <tuple>

#include "ops/pool/kernels.h"

namespace torch_gradops::pool {

// An operator's checked attributes. Its methods are the CPU, CUDA and Meta kernels.
class Pooling {
 public:
  Pooling(const char* op, int rank, at::IntArrayRef ksize, at::IntArrayRef strides,
          std::string_view padding, std::string_view data_format, at::IntArrayRef dilations,
          at::OptionalIntArrayRef explicit_paddings);

  // As one list for autograd, and back.
  std::vector<int64_t> pack() const;
  Pooling(const char* op, at::IntArrayRef packed);

  // Calls body(the constructor's arguments after `rank`).
  template <typename Body>
  auto spread(const Body& body) const {
    const auto amounts = sliding_.explicit_paddings();
    return body(at::IntArrayRef(ksize_), at::IntArrayRef(sliding_.strides), sliding_.padding_name(),
                sliding_.format.name(), at::IntArrayRef(sliding_.dilations),
                amounts.empty() ? at::OptionalIntArrayRef() : at::IntArrayRef(amounts));
  }

  c10::SymIntArrayRef sides_of(const at::Tensor& image) const;

  at::Tensor average(const at::Tensor& input) const;
  at::Tensor average_grad(const at::Tensor& grad, c10::SymIntArrayRef input_size) const;

  // The maxima, and which pixel of its image each is.
  std::tuple<at::Tensor, at::Tensor> maximum(const at::Tensor& input) const;
  at::Tensor maximum_grad(const at::Tensor& grad, const at::Tensor& indices,
                          c10::SymIntArrayRef input_size) const;

  // The adjoint of maximum_grad, from differentiable operators.
  at::Tensor take(const at::Tensor& image, const at::Tensor& indices) const;

 private:
  using Shape = window::Shape;

  Shape output_shape(const char* name, c10::SymIntArrayRef input, at::ScalarType type) const;
  Shape input_shape(const at::Tensor& grad, c10::SymIntArrayRef input_size) const;

  // `image` gives the layout.
  Kernels kernels(const at::Tensor& image, c10::SymIntArrayRef input,
                  c10::SymIntArrayRef output) const;

  // The gradient of the average, or with indices that of the maximum.
  at::Tensor gradient(const at::Tensor& grad, const at::Tensor& indices,
                      c10::SymIntArrayRef input_size) const;

  const char* op_;
  window::Sliding sliding_;
  window::PerSide ksize_;
};

}  // namespace torch_gradops::pool

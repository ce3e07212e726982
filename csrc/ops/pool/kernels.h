// Runs pooling's kernels on tensors that are already checked, and not empty.
#pragma once

#include <tuple>

#include "ops/pool/vendor.h"

namespace torch_gradops::pool {

// The mean of each window, or with `adjoint` its gradient. It keeps the image's layout.
at::Tensor average(const char* op, const at::Tensor& image, DataFormat format, const Plane& plane,
                   bool adjoint);

// The rest take NCHW axes, and give their results in `layout`.

// The maxima, and where in its plane each was found.
std::tuple<at::Tensor, at::Tensor> maximum_on_cpu(const char* op, const at::Tensor& input,
                                                  const Plane& plane, at::MemoryFormat layout);

// CUDA needs `vendor`.
at::Tensor maximum_grad(const char* op, const at::Tensor& grad, const at::Tensor& indices,
                        const Plane& plane, at::MemoryFormat layout,
                        const Vendor* vendor = nullptr);

}  // namespace torch_gradops::pool

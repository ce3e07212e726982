// Everything that we need of PyTorch and that has no public form. Check it at each new release.
#pragma once

#include <ATen/core/Tensor.h>

namespace torch_gradops::internals {

// Whether a torch.func transform is at work.
bool in_transform();

// The two parts of a tensor in forward mode.
at::Tensor tangent_of(const at::Tensor& dual);
at::Tensor primal_of(const at::Tensor& dual);
void set_tangent(const at::Tensor& result, const at::Tensor& tangent);

// Gives a dense tensor the strides of a new one, on axes of size one too.
void restride(const at::Tensor& dense, at::MemoryFormat format);

int64_t pooled_side(int64_t inputs, int64_t taps, int64_t padding, int64_t stride, int64_t dilation,
                    bool ceil_mode);

// What ATen would do with a convolution.
struct StockConvolution {
  enum class Kernel : uint8_t { kOneDnn, kOwnLoops, kOwnDilatedLoops, kOther };

  Kernel kernel;
  at::MemoryFormat layout;  // of its results

  // `attributes` are those of aten::convolution, from `stride` on.
  static StockConvolution choose(const at::Tensor& input, const at::Tensor& weight,
                                 at::ArrayRef<c10::IValue> attributes);
};

}  // namespace torch_gradops::internals

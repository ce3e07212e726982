// ATen pads both ends alike, but its ceil_mode lets the last window hang over the end, which is
// just what SAME's odd pixel does. So no padded copy is needed. The exception is an even window at
// stride one: there both ends get the larger amount, and the spare first output is dropped.
#include "ops/pool/vendor.h"

#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include "ops/accelerate/hook.h"

namespace torch_gradops::pool {

constexpr conv::Pair kUndilated{1, 1};

Vendor::Vendor(const Plane& plane, conv::Padding padding)
    : rounds_up_(padding == conv::Padding::kSame) {
  for (const int axis : {0, 1}) {
    ksize_[axis] = plane[axis].taps;
    strides_[axis] = plane[axis].stride;
    spares_[axis] = rounds_up_ && strides_[axis] == 1 && ksize_[axis] % 2 == 0;
    padding_[axis] = plane[axis].before + spares_[axis];
  }
}

at::Tensor Vendor::without_spares(const at::Tensor& pooled) const {
  return spares_ == conv::Pair{} ? pooled : pooled.slice(2, spares_[0]).slice(3, spares_[1]);
}

std::tuple<at::Tensor, at::Tensor> Vendor::maximum(const at::Tensor& input) const {
  const acceleration::StockKernels stock_kernels;
  const auto [values, indices] =
      at::max_pool2d_with_indices(input, ksize_, strides_, padding_, kUndilated, rounds_up_);
  return {without_spares(values), without_spares(indices)};
}

// `result` also stands in for the forward call's input, of which ATen reads only shape and layout.
void Vendor::spread(const at::Tensor& grad, const at::Tensor& indices, at::Tensor& result,
                    at::MemoryFormat layout) const {
  const auto with_zero_spares = [&](const at::Tensor& pooled) {
    return conv::reframe(pooled, spares_, {grad.size(2) + spares_[0], grad.size(3) + spares_[1]},
                         layout);
  };
  at::max_pool2d_with_indices_backward_out(result, with_zero_spares(grad), result, ksize_, strides_,
                                           padding_, kUndilated, rounds_up_,
                                           with_zero_spares(indices));
}

}  // namespace torch_gradops::pool

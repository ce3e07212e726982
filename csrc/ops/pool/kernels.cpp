#include "ops/pool/kernels.h"

#include <ATen/OpMathType.h>

#include "core/pool/jobs.h"
#include "ops/framework/device.h"
#include "ops/resize/resample.h"

namespace torch_gradops::pool {
namespace {

// Axes are NCHW, and `indices` has the shape of `grad`.
void scatter_on_cpu(const char* op, const at::Tensor& grad, const at::Tensor& indices,
                    const at::Tensor& input, at::MemoryFormat layout) {
  const int64_t pixels = input.size(2) * input.size(3);
  const int64_t inner = layout == at::MemoryFormat::ChannelsLast ? grad.size(1) : 1;
  bool in_range = false;
  launch_on_cpu(
      Scatter{input.mutable_data_ptr(), grad.const_data_ptr(), indices.const_data_ptr<int64_t>(),
              kernel_dtype(op, "grad", grad.scalar_type()), grad.size(0) * grad.size(1) / inner,
              inner, pixels, grad.size(2) * grad.size(3), &in_range});
  TORCH_CHECK_INDEX(in_range, op, ": indices must be from 0 to ", pixels - 1, ", got ",
                    indices.min().item<int64_t>(), " to ", indices.max().item<int64_t>());
}

// The gradients of overlapping windows are added in the result's own type, so that must be wide.
at::ScalarType sum_type(at::ScalarType type, const Plane& plane) {
  constexpr int64_t kMostFloatTerms = 256;  // of a float32 sum that stays within 1e-5
  const auto overlap = [](const conv::Axis& axis) -> int64_t {
    return std::min(ceil_div(axis.taps, axis.stride), axis.outputs);
  };
  const int64_t terms = overlap(plane[0]) * overlap(plane[1]);
  return terms > kMostFloatTerms ? at::kDouble : terms > 1 ? at::toOpMathType(type) : type;
}

}  // namespace

at::Tensor average(const char* op, const at::Tensor& image, DataFormat format, const Plane& plane,
                   bool adjoint) {
  const auto axis = [&](size_t index, int sources, int targets) {
    const conv::Axis& window = plane[index];
    return resizing::Axis::windows(sources, targets, window.taps, window.stride, window.before);
  };
  const auto side = [&](const conv::Axis& window) {
    return adjoint ? window.inputs : window.outputs;
  };
  return resizing::resample_unchecked({op, adjoint, format, 2, resizing::Filter::kWindow, axis},
                                      image, {side(plane[0]), side(plane[1])});
}

std::tuple<at::Tensor, at::Tensor> maximum_on_cpu(const char* op, const at::Tensor& input,
                                                  const Plane& plane, at::MemoryFormat layout) {
  const std::array<c10::SymInt, 4> shape{input.size(0), input.size(1), plane[0].outputs,
                                         plane[1].outputs};
  at::Tensor values = new_result(input, shape, input.scalar_type(), layout);
  at::Tensor indices = new_result(input, shape, at::kLong, layout);
  const int64_t inner = layout == at::MemoryFormat::ChannelsLast ? input.size(1) : 1;
  const at::Tensor dense = input.contiguous(layout);
  launch_on_cpu(Maximum{dense.const_data_ptr(), values.mutable_data_ptr(),
                        indices.mutable_data_ptr<int64_t>(),
                        kernel_dtype(op, "input", input.scalar_type()),
                        input.size(0) * input.size(1) / inner, inner, plane[0], plane[1]});
  return {std::move(values), std::move(indices)};
}

at::Tensor maximum_grad(const char* op, const at::Tensor& grad, const at::Tensor& indices,
                        const Plane& plane, at::MemoryFormat layout, const Vendor* vendor) {
  const at::Tensor upstream = grad.to(sum_type(grad.scalar_type(), plane));
  at::Tensor result =
      new_result(grad, {grad.size(0), grad.size(1), plane[0].inputs, plane[1].inputs},
                 upstream.scalar_type(), layout);
  if (vendor != nullptr) {
    vendor->spread(upstream, indices, result, layout);
  } else {
    scatter_on_cpu(op, upstream.contiguous(layout), indices.contiguous(layout), result, layout);
  }
  return result.to(grad.scalar_type());
}

}  // namespace torch_gradops::pool

#include "ops/pool/kernels.h"

#include <ATen/OpMathType.h>

#include "core/pool/jobs.h"
#include "ops/framework/device.h"
#include "ops/resize/resample.h"

namespace torch_gradops::pool {
namespace {

using window::Axis;

Windows job_for(const Kernels& call, const at::Tensor& image) {
  const bool interleaved =
      !call.format.channels_first() || call.layout != at::MemoryFormat::Contiguous;
  const int64_t channels = image.size(call.format.channels);
  return {call.geometry, kernel_dtype(call.op, "input", image.scalar_type()),
          image.size(0) * (interleaved ? 1 : channels), interleaved ? channels : 1};
}

// A tensor like `image` whose sides are the windows' inputs or outputs.
at::Tensor resized(const Kernels& call, const at::Tensor& image, int Axis::* side,
                   at::ScalarType type) {
  window::Shape shape(image.sym_sizes());
  std::ranges::copy(window::per_side(call.geometry, call.format.rank, side),
                    shape.begin() + call.format.first_side);
  return new_result(image, shape, type, call.layout);
}

// The CPU adds the gradients of overlapping windows in the result's own type, so that must be wide.
at::ScalarType sum_type(const at::Tensor& grad, const window::Geometry& windows) {
  constexpr double kMostFloatTerms = 256;  // of a float32 sum that stays within 1e-5
  const auto overlap = [](const Axis& axis) -> double {
    return std::min({ceil_div(axis.span(), axis.stride), axis.taps, axis.outputs});
  };
  const double terms = overlap(windows.z) * overlap(windows.y) * overlap(windows.x);
  if (terms > kMostFloatTerms) return at::kDouble;
  const bool in_result = terms > 1 && backend_for(grad.device()) != Backend::kCuda;
  return in_result ? at::toOpMathType(grad.scalar_type()) : grad.scalar_type();
}

}  // namespace

at::Tensor Kernels::average(const at::Tensor& image, bool adjoint, bool counts_padding) const {
  const auto axis = [&](size_t side, int /*sources*/, int /*targets*/) {
    return resizing::Axis::means(geometry.axis(static_cast<int>(side), format.rank),
                                 counts_padding);
  };
  const window::PerSide sides =
      window::per_side(geometry, format.rank, adjoint ? &Axis::inputs : &Axis::outputs);
  return resizing::resample_unchecked(
      {op, adjoint, format, sides.size(), resizing::Filter::kWindow, axis},
      image.contiguous(layout), c10::fromIntArrayRefSlow(sides));
}

std::tuple<at::Tensor, at::Tensor> Kernels::maximum(const at::Tensor& input) const {
  at::Tensor values = resized(*this, input, &Axis::outputs, input.scalar_type());
  at::Tensor indices = resized(*this, input, &Axis::outputs, at::kLong);
  const at::Tensor dense = input.contiguous(layout);
  launch(input.device(), Maximum{job_for(*this, input), dense.const_data_ptr(),
                                 values.mutable_data_ptr(), indices.mutable_data_ptr<int64_t>()});
  return {std::move(values), std::move(indices)};
}

at::Tensor Kernels::maximum_grad(const at::Tensor& grad, const at::Tensor& indices) const {
  const at::Tensor upstream = grad.to(sum_type(grad, geometry)).contiguous(layout);
  const at::Tensor places = indices.contiguous(layout);
  const at::Tensor result = resized(*this, grad, &Axis::inputs, upstream.scalar_type());
  bool in_range = true;
  launch(grad.device(),
         MaximumGrad{job_for(*this, upstream), result.mutable_data_ptr(), upstream.const_data_ptr(),
                     places.const_data_ptr<int64_t>(), &in_range});
  TORCH_CHECK_INDEX(in_range, op, ": indices must be from ", kNoPixel, " to ",
                    geometry.input_volume() - 1, ", got ", indices.min().item<int64_t>(), " to ",
                    indices.max().item<int64_t>());
  return result.to(grad.scalar_type());
}

}  // namespace torch_gradops::pool

// ATen pads both ends of an axis alike. Lopsided padding therefore costs one copy, of whichever
// image is smaller: either the input gains zeros at one end, or the padding grows by whole strides
// and the outputs that this adds are dropped.
#include "ops/conv/vendor.h"

#include <ATen/Context.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include "ops/accelerate/hook.h"
#include "ops/framework/device.h"
#include "ops/window/layout.h"

namespace torch_gradops::conv {
namespace {

using window::PerSide;
using window::planar_shape;
using window::reframe;

// Where an image lies in the larger one that ATen sees.
struct Frame {
  PerSide start;
  PerSide sides;

  at::Tensor around(const at::Tensor& image, at::MemoryFormat layout) const {
    return reframe(image, start, sides, layout);
  }
  at::Tensor cut_from(const at::Tensor& image, const PerSide& inner,
                      at::MemoryFormat layout) const {
    PerSide before = start;
    for (int64_t& amount : before) amount = -amount;
    return reframe(image, before, inner, layout);
  }
};

struct Symmetric {
  PerSide padding;
  Frame input;
  Frame output;

  void fit(int index, const Axis& axis, bool reframe_output) {
    const auto outputs_with = [&](int64_t amount) {
      return (axis.inputs + 2 * amount - axis.span() + axis.stride) / axis.stride;
    };
    if (outputs_with(axis.before) == axis.outputs) return;
    if (reframe_output) {
      const int64_t shortfall = std::max<int64_t>(axis.after() - axis.before, 0);
      output.start[index] = ceil_div<int64_t>(shortfall, axis.stride);
      padding[index] += output.start[index] * axis.stride;
      output.sides[index] = outputs_with(padding[index]);
    } else {
      padding[index] = std::min<int64_t>(axis.before, axis.after());
      input.start[index] = axis.before - padding[index];
      input.sides[index] += axis.before + axis.after() - 2 * padding[index];
    }
  }
};

// ATen's backward takes the tensor whose gradient it makes, but reads only its shape and layout.
at::Tensor stand_in(const at::Tensor& like, at::IntArrayRef shape, at::MemoryFormat layout) {
  return like.new_empty({0}).resize_(shape, layout);
}

}  // namespace

bool onednn_multiplies_bfloat16() {
#ifdef GRADOPS_WITH_AVX
  return at::globalContext().userEnabledMkldnn() && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

at::Tensor run_vendor(const Layer& layer, Pass pass, const Operands& operands,
                      at::MemoryFormat layout) {
  const at::Tensor& image = pass == Pass::kInput ? operands.output : operands.input;
  const at::ScalarType type = image.scalar_type();
  // Where oneDNN lacks a type, ATen's own loops would sum it in 16 bits.
  if (image.is_cpu() &&
      (type == at::kHalf || (type == at::kBFloat16 && !onednn_multiplies_bfloat16())))
    return run_vendor(layer, pass, operands.to(at::kFloat), layout).to(type);
  const acceleration::StockKernels stock_kernels;
  const int rank = static_cast<int>(image.dim()) - 2;
  const auto each = [&](int Axis::* field) { return window::per_side(layer, rank, field); };
  const bool output_is_smaller = 1.0 * layer.out_channels * layer.output_volume() <
                                 1.0 * layer.in_channels * layer.input_volume();
  // oneDNN's other kernels slow down severalfold under more padding than the windows need.
  const bool on_cpu = backend_for(image.device()) != Backend::kCuda;
  const bool reframe_output =
      output_is_smaller && (!on_cpu || (pass == Pass::kInput && layer.groups == 1));
  const PerSide strides = each(&Axis::stride), dilations = each(&Axis::dilation), none(rank, 0);
  Symmetric plan{each(&Axis::before), {none, each(&Axis::inputs)}, {none, each(&Axis::outputs)}};
  for (int side = 0; side < rank; ++side) plan.fit(side, layer.axis(side, rank), reframe_output);

  if (pass == Pass::kOutput) {
    const at::Tensor output = at::convolution(
        plan.input.around(operands.input, layout), operands.filter.contiguous(layout),
        operands.bias, strides, plan.padding, dilations, /*transposed=*/false, none, layer.groups);
    return plan.output.cut_from(output, each(&Axis::outputs), layout);
  }
  const at::Tensor upstream = plan.output.around(operands.output, layout);
  const auto backward = [&](const at::Tensor& input, const at::Tensor& filter) {
    return at::convolution_backward(upstream, input, filter, std::nullopt, strides, plan.padding,
                                    dilations, /*transposed=*/false, none, layer.groups,
                                    {pass == Pass::kInput, pass == Pass::kFilter, false});
  };
  if (pass == Pass::kFilter) {
    const at::Tensor filter = stand_in(
        upstream, planar_shape(upstream.size(1), layer.in_channels, each(&Axis::taps)), layout);
    return std::get<1>(backward(plan.input.around(operands.input, layout), filter));
  }
  const at::Tensor filter = operands.filter.contiguous(layout);
  const PerSide& sides = plan.input.sides;
  at::Tensor input;
  if (operands.bias.defined()) {
    // The transposed convolution adds the bias as it goes. It is told of the unread last inputs.
    PerSide unread = none;
    for (int side = 0; side < rank; ++side) {
      unread[side] =
          (sides[side] + 2 * plan.padding[side] - layer.axis(side, rank).span()) % strides[side];
    }
    input = at::convolution(upstream, filter, operands.bias, strides, plan.padding, dilations,
                            /*transposed=*/true, unread, layer.groups);
  } else {
    const int64_t channels = int64_t{layer.groups} * layer.in_channels;
    input = std::get<0>(
        backward(stand_in(upstream, planar_shape(layer.batch, channels, sides), layout), filter));
  }
  return plan.input.cut_from(input, each(&Axis::inputs), layout);
}

}  // namespace torch_gradops::conv

// The operators for TensorFlow's convolution and its two backprops, and those that are built on
// them, at each rank.
//
// Each of the three makes one of input, filter and output from the other two, and is linear in
// both. So each one's gradients are the other two operators, to every order.
#include "torch_gradops/conv.h"

#include <ATen/autocast_mode.h>

#include <span>

#include "ops/conv/pass.h"
#include "ops/conv/route.h"
#include "ops/framework/operator.h"

// The trailing parameters of every operator here.
#define GRADOPS_CONV_PARAMETERS                                                                 \
  at::IntArrayRef strides, std::string_view padding, at::OptionalIntArrayRef explicit_paddings, \
      at::IntArrayRef dilations, std::string_view data_format, std::string_view filter_format,  \
      bool use_cudnn_on_gpu
#define GRADOPS_CONV_ARGUMENTS \
  strides, padding, explicit_paddings, dilations, data_format, filter_format, use_cudnn_on_gpu

namespace torch_gradops {
namespace conv {

using at::Tensor;
using Bias = std::optional<Tensor>;
using Sizes = c10::SymIntArrayRef;
using autograd::as_tensor;
using window::by_rank;
using window::check_rank;

// Makes the tensor that `pass` writes from the two operands that are given.
Tensor call_pass(Pass pass, const Attributes& attributes, const Operands& operands, Sizes shape);

// What the three operators share. kFirst and kSecond are the passes that write their two operands.
template <Pass kPass, Pass kFirst, Pass kSecond>
struct PassOperator {
  static auto keep(Wanted wanted, const Tensor& first, const Tensor& second,
                   const Attributes& attributes) {
    const Sizes a = first.sym_sizes(), b = second.sym_sizes();
    const bool channels_last = kPass != Pass::kFilter && attributes.format.channels_first() &&
                               window::is_channels_last(first);
    Saved::Sizes shapes = a.vec();
    shapes.insert(shapes.end(), b.begin(), b.end());
    return std::tuple(wanted[1] ? first : Tensor(), wanted[0] ? second : Tensor(),
                      attributes.as_list(), channels_last, std::move(shapes));
  }

  static Tensors backward(Tensor grad, Wanted wanted, const Tensor& first, const Tensor& second,
                          at::IntArrayRef packed, bool channels_last, Sizes shapes) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const Attributes attributes = Attributes::from_list(packed);
    const size_t dims = attributes.format.dims();
    // An image's gradient should be laid out as the image was. vmap refuses the direct way.
    if (channels_last && !window::is_channels_last(grad)) {
      const Axes last = window::axes_of({.channels = attributes.format.rank + 1,
                                         .first_side = 1,
                                         .rank = attributes.format.rank});
      grad = window::to_planar_axes(window::from_planar_axes(grad, last).contiguous(), last);
    }
    const auto gradient = [&](Pass pass, Pass other_pass, const Tensor& other, size_t offset) {
      Operands operands;
      operands.written_by(kPass) = grad;
      operands.written_by(other_pass) = other;
      return call_pass(pass, attributes, operands, shapes.slice(offset, dims));
    };
    Tensors grads(kPass == Pass::kFilter ? 2 : 3);
    if (wanted[0]) grads[0] = gradient(kFirst, kSecond, second, 0);
    if (wanted[1]) grads[1] = gradient(kSecond, kFirst, first, dims);
    if (wanted[2]) grads[2] = bias_gradient(grad, attributes.format);
    return grads;
  }

  // The product rule. apply(first, second, bias) calls the operator.
  static Tensor product_rule(
      const Tensors& tangents, const Tensor& first, const Tensor& second,
      c10::function_ref<Tensor(const Tensor&, const Tensor&, const Bias&)> apply) {
    const Bias bias = tangents.size() > 2 && tangents[2].defined() ? Bias(tangents[2]) : Bias();
    if (!tangents[0].defined()) {
      return apply(first, tangents[1].defined() ? tangents[1] : at::zeros_like(second), bias);
    }
    const Tensor tangent = apply(tangents[0], second, bias);
    return tangents[1].defined() ? tangent + apply(first, tangents[1], std::nullopt) : tangent;
  }
};

template <int kRank>
struct Conv : PassOperator<Pass::kOutput, Pass::kInput, Pass::kFilter> {
  static constexpr const char* kName = by_rank(kRank, {"conv1d", "conv2d", "conv3d"});
  static constexpr size_t kInputs = 3;
  static constexpr Names kNames{kName, "input", "filter", "the result"};

  static Tensor compute(const Tensor& input, const Tensor& filter, const Bias& bias,
                        GRADOPS_CONV_PARAMETERS) {
    check_rank(kName, "input", input.sym_sizes(), kRank, data_format);
    const Attributes attributes = Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS);
    const Shape shape = output_shape(kNames, attributes, input.sym_sizes(), filter.sym_sizes());
    check_bias(kName, as_tensor(bias), shape[attributes.format.channels]);
    return run_pass(kNames, attributes, Pass::kOutput, {input, filter, {}, as_tensor(bias)}, shape);
  }

  static auto save(Wanted wanted, const Tensor& input, const Tensor& filter, const Bias&,
                   GRADOPS_CONV_PARAMETERS) {
    return keep(wanted, input, filter, Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS));
  }

  template <typename... Rest>
  static Tensor tangent(const Tensors& tangents, const Tensor& input, const Tensor& filter,
                        const Bias&, Rest... rest) {
    return product_rule(tangents, input, filter,
                        [&](const auto&... operands) { return call<Conv>(operands..., rest...); });
  }
};

// The bias serves the transposed convolution, which would otherwise need another pass over its
// result.
template <int kRank>
struct BackpropInput : PassOperator<Pass::kInput, Pass::kOutput, Pass::kFilter> {
  static constexpr const char* kName =
      by_rank(kRank, {"conv1d_backprop_input", "conv2d_backprop_input", "conv3d_backprop_input"});
  static constexpr size_t kInputs = 3;
  static constexpr Names kNames{kName, "input_sizes", "filter", "out_backprop"};

  static Tensor compute(const Tensor& out_backprop, const Tensor& filter, const Bias& bias,
                        Sizes input_sizes, GRADOPS_CONV_PARAMETERS) {
    check_rank(kName, "out_backprop", out_backprop.sym_sizes(), kRank, data_format);
    const Attributes attributes = Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS);
    const Shape shape =
        input_shape(kNames, attributes, input_sizes, filter.sym_sizes(), out_backprop.sym_sizes());
    check_bias(kName, as_tensor(bias), shape[attributes.format.channels]);
    return run_pass(kNames, attributes, Pass::kInput, {{}, filter, out_backprop, as_tensor(bias)},
                    shape);
  }

  static auto save(Wanted wanted, const Tensor& out_backprop, const Tensor& filter, const Bias&,
                   Sizes, GRADOPS_CONV_PARAMETERS) {
    return keep(wanted, out_backprop, filter,
                Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS));
  }

  template <typename... Rest>
  static Tensor tangent(const Tensors& tangents, const Tensor& out_backprop, const Tensor& filter,
                        const Bias&, Rest... rest) {
    return product_rule(tangents, out_backprop, filter, [&](const auto&... operands) {
      return call<BackpropInput>(operands..., rest...);
    });
  }
};

template <int kRank>
struct BackpropFilter : PassOperator<Pass::kFilter, Pass::kInput, Pass::kOutput> {
  static constexpr const char* kName = by_rank(
      kRank, {"conv1d_backprop_filter", "conv2d_backprop_filter", "conv3d_backprop_filter"});
  static constexpr size_t kInputs = 2;
  static constexpr Names kNames{kName, "input", "filter_sizes", "out_backprop"};

  static Tensor compute(const Tensor& input, const Tensor& out_backprop, Sizes filter_sizes,
                        GRADOPS_CONV_PARAMETERS) {
    check_rank(kName, "input", input.sym_sizes(), kRank, data_format);
    const Attributes attributes = Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS);
    check_shapes(kNames, attributes, input.sym_sizes(), filter_sizes, out_backprop.sym_sizes());
    return run_pass(kNames, attributes, Pass::kFilter, {input, {}, out_backprop, {}}, filter_sizes);
  }

  static auto save(Wanted wanted, const Tensor& input, const Tensor& out_backprop, Sizes,
                   GRADOPS_CONV_PARAMETERS) {
    return keep(wanted, input, out_backprop,
                Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS));
  }

  template <typename... Rest>
  static Tensor tangent(const Tensors& tangents, const Tensor& input, const Tensor& out_backprop,
                        Rest... rest) {
    return product_rule(tangents, input, out_backprop,
                        [&](const Tensor& a, const Tensor& b, const Bias&) {
                          return call<BackpropFilter>(a, b, rest...);
                        });
  }
};

Tensor call_pass(Pass pass, const Attributes& attributes, const Operands& operands, Sizes shape) {
  const Bias bias = operands.bias.defined() ? Bias(operands.bias) : Bias();
  return window::with_rank(
      attributes.format.rank, [&]<int kRank>(std::integral_constant<int, kRank>) {
        return attributes.spread([&](GRADOPS_CONV_PARAMETERS) {
          if (pass == Pass::kOutput)
            return call<Conv<kRank>>(operands.input, operands.filter, bias, GRADOPS_CONV_ARGUMENTS);
          if (pass == Pass::kInput)
            return call<BackpropInput<kRank>>(operands.output, operands.filter, bias, shape,
                                              GRADOPS_CONV_ARGUMENTS);
          return call<BackpropFilter<kRank>>(operands.input, operands.output, shape,
                                             GRADOPS_CONV_ARGUMENTS);
        });
      });
}

namespace {

// A composite checks types itself so that errors name it, unless autocast is about to change them.
void check_uncast_operands(const Names& names, const Operands& operands) {
  const c10::DeviceType device = operands.filter.device().type();
  if (at::autocast::is_autocast_available(device) && at::autocast::is_autocast_enabled(device)) {
    return;
  }
  check_operands(names, operands);
}

struct DepthwiseConv2d {
  static constexpr const char* kName = "depthwise_conv2d";

  static Tensor compute(const Tensor& input, const Tensor& filter, const Bias& bias,
                        at::IntArrayRef strides, std::string_view padding,
                        at::OptionalIntArrayRef explicit_paddings, at::IntArrayRef dilations,
                        std::string_view data_format) {
    constexpr Names kNames{kName, "input", "filter", "the result"};
    check_rank(kName, "input", input.sym_sizes(), 2, data_format);
    const Attributes attributes = Attributes::parse(kName, 2, strides, padding, explicit_paddings,
                                                    dilations, data_format, "HWIO", true);
    const c10::SymInt channels = input.sym_size(attributes.format.channels);
    const Sizes sizes = filter.sym_sizes();
    TORCH_CHECK_VALUE(filter.dim() == 4 && sizes[2] == channels, kName,
                      ": filter must be [height, width, ", channels,
                      ", multiplier] for an input of ", channels, " channels, got shape ", sizes);
    const Shape grouped{sizes[0], sizes[1], 1, sizes[2] * sizes[3]};
    const Shape shape = output_shape(kNames, attributes, input.sym_sizes(), grouped);
    check_bias(kName, as_tensor(bias), grouped[3]);
    const Operands operands{input, filter.reshape_symint(grouped), {}, as_tensor(bias)};
    check_uncast_operands(kNames, operands);
    return call_pass(Pass::kOutput, attributes, operands, shape);
  }
};

template <int kRank>
struct Transpose {
  static constexpr const char* kName =
      by_rank(kRank, {"conv1d_transpose", "conv2d_transpose", "conv3d_transpose"});

  static Tensor compute(const Tensor& input, const Tensor& filter, const Bias& bias,
                        at::OptionalSymIntArrayRef output_size, GRADOPS_CONV_PARAMETERS) {
    check_rank(kName, "input", input.sym_sizes(), kRank, data_format);
    constexpr Names kNames{kName, "output_size", "filter", "input"};
    const Attributes attributes = Attributes::parse(kName, kRank, GRADOPS_CONV_ARGUMENTS);
    const Shape shape =
        input_shape(kNames, attributes, output_size, filter.sym_sizes(), input.sym_sizes());
    check_bias(kName, as_tensor(bias), shape[attributes.format.channels]);
    const Operands operands{{}, filter, input, as_tensor(bias)};
    check_uncast_operands(kNames, operands);
    return call_pass(Pass::kInput, attributes, operands, shape);
  }
};

// Lowers the precision of all tensors, as autocast does for F.conv2d.
template <c10::DeviceType kDevice>
void autocast(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard below(
      at::autocast::get_autocast_dispatch_key_from_device_type(kDevice));
  const at::ScalarType type = at::autocast::get_autocast_dtype(kDevice);
  for (c10::IValue& value : std::span(*stack).last(op.schema().arguments().size())) {
    if (value.isTensor()) value = at::autocast::cached_cast(type, value.toTensor(), kDevice);
  }
  op.callBoxed(stack);
}

template <typename Op>
void define_autocasting(torch::Library& library, const std::string& signature) {
  define<Op>(library, signature);
  using Function = torch::CppFunction;
  library.impl(Op::kName, torch::dispatch(c10::DispatchKey::AutocastCPU,
                                          Function::makeFromBoxedFunction<autocast<c10::kCPU>>()));
  library.impl(Op::kName, torch::dispatch(c10::DispatchKey::AutocastCUDA,
                                          Function::makeFromBoxedFunction<autocast<c10::kCUDA>>()));
}

template <typename Op, int kRank, typename... Operands>
Tensor call_with(const ConvOptions<kRank>& options, const Operands&... operands) {
  return call<Op>(operands..., options.strides, options.padding, options.explicit_paddings,
                  options.dilations, options.data_format, options.filter_format,
                  options.use_cudnn_on_gpu);
}

template <int kRank>
void define_rank(torch::Library& library) {
  // explicit_paddings is optional, as PyTorch 2.11's AOTInductor cannot pass an empty list.
  const std::string sliding =
      c10::str("int[] strides=[1], str padding=\"VALID\", int[]? explicit_paddings=None, ",
               "int[] dilations=[1], str data_format=\"", DataFormat::planar(kRank).name(), "\"");
  const std::string rest = sliding + ", str filter_format=\"" + filter_format_name(kRank, false) +
                           "\", bool use_cudnn_on_gpu=True) -> Tensor";
  const std::string layer = "(Tensor input, Tensor filter, Tensor? bias=None, ";
  define_autocasting<Conv<kRank>>(library, layer + rest);
  define_autocasting<BackpropInput<kRank>>(
      library, "(Tensor out_backprop, Tensor filter, Tensor? bias, SymInt[] input_sizes, " + rest);
  define_autocasting<BackpropFilter<kRank>>(
      library, "(Tensor input, Tensor out_backprop, SymInt[] filter_sizes, " + rest);
  define_composite<Transpose<kRank>>(library, layer + "SymInt[]? output_size=None, " + rest);
  if (kRank == 2) define_composite<DepthwiseConv2d>(library, layer + sliding + ") -> Tensor");
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  define_rank<1>(library);
  define_rank<2>(library);
  define_rank<3>(library);
  library.def("_force_conv_route(str route) -> str", &force_route);
}

}  // namespace conv

#define GRADOPS_DEFINE_CONVOLUTIONS(rank)                                                         \
  at::Tensor conv##rank##d(const at::Tensor& input, const at::Tensor& filter,                     \
                           const conv::Bias& bias, const ConvOptions<rank>& options) {            \
    return conv::call_with<conv::Conv<(rank)>>(options, input, filter, bias);                     \
  }                                                                                               \
  at::Tensor conv##rank##d_backprop_input(at::IntArrayRef input_sizes, const at::Tensor& filter,  \
                                          const at::Tensor& out_backprop,                         \
                                          const ConvOptions<rank>& options) {                     \
    return conv::call_with<conv::BackpropInput<(rank)>>(                                          \
        options, out_backprop, filter, conv::Bias(), c10::fromIntArrayRefSlow(input_sizes));      \
  }                                                                                               \
  at::Tensor conv##rank##d_backprop_filter(const at::Tensor& input, at::IntArrayRef filter_sizes, \
                                           const at::Tensor& out_backprop,                        \
                                           const ConvOptions<rank>& options) {                    \
    return conv::call_with<conv::BackpropFilter<(rank)>>(options, input, out_backprop,            \
                                                         c10::fromIntArrayRefSlow(filter_sizes)); \
  }                                                                                               \
  at::Tensor conv##rank##d_transpose(const at::Tensor& input, const at::Tensor& filter,           \
                                     const conv::Bias& bias, at::OptionalIntArrayRef output_size, \
                                     const ConvOptions<rank>& options) {                          \
    at::OptionalSymIntArrayRef sizes;                                                             \
    if (output_size) sizes = c10::fromIntArrayRefSlow(*output_size);                              \
    return conv::call_with<conv::Transpose<(rank)>>(options, input, filter, bias, sizes);         \
  }

GRADOPS_DEFINE_CONVOLUTIONS(1)
GRADOPS_DEFINE_CONVOLUTIONS(2)
GRADOPS_DEFINE_CONVOLUTIONS(3)

at::Tensor depthwise_conv2d(const at::Tensor& input, const at::Tensor& filter,
                            const conv::Bias& bias, const Conv2dOptions& options) {
  return call<conv::DepthwiseConv2d>(input, filter, bias, options.strides, options.padding,
                                     options.explicit_paddings, options.dilations,
                                     options.data_format);
}

}  // namespace torch_gradops

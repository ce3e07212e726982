// The operators for TensorFlow's Conv2D and its two backprops, and those that are built on them.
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

// Makes the tensor that `pass` writes from the two operands that are given.
Tensor call_pass(Pass pass, const Attributes& attributes, const Operands& operands, Sizes shape);

// What the three operators share. kFirst and kSecond are the passes that write their two operands.
template <Pass kPass, Pass kFirst, Pass kSecond>
struct PassOperator {
  static auto keep(Wanted wanted, const Tensor& first, const Tensor& second,
                   const Attributes& attributes) {
    const Sizes a = first.sym_sizes(), b = second.sym_sizes();
    const bool channels_last = kPass != Pass::kFilter && attributes.format.channels_first() &&
                               first.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
    return std::tuple(wanted[1] ? first : Tensor(), wanted[0] ? second : Tensor(),
                      attributes.pack(), channels_last, a[0], a[1], a[2], a[3], b[0], b[1], b[2],
                      b[3]);
  }

  template <typename... Sides>
  static Tensors backward(Tensor grad, Wanted wanted, const Tensor& first, const Tensor& second,
                          at::IntArrayRef packed, bool channels_last, const Sides&... sides) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const Attributes attributes = Attributes::unpack(packed);
    const std::array<c10::SymInt, 8> shapes{sides...};
    // An image's gradient should be laid out as the image was. vmap refuses the direct way.
    if (channels_last && grad.suggest_memory_format() != at::MemoryFormat::ChannelsLast) {
      grad = grad.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
    }
    const auto gradient = [&](Pass pass, Pass other_pass, const Tensor& other, int offset) {
      Operands operands;
      operands.written_by(kPass) = grad;
      operands.written_by(other_pass) = other;
      return call_pass(pass, attributes, operands, Sizes(shapes).slice(offset, 4));
    };
    Tensors grads(kPass == Pass::kFilter ? 2 : 3);
    if (wanted[0]) grads[0] = gradient(kFirst, kSecond, second, 0);
    if (wanted[1]) grads[1] = gradient(kSecond, kFirst, first, 4);
    if (wanted[2]) grads[2] = grad.sum({0, attributes.format.height, attributes.format.width()});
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

struct Conv2d : PassOperator<Pass::kOutput, Pass::kInput, Pass::kFilter> {
  static constexpr const char* kName = "conv2d";
  static constexpr size_t kInputs = 3;
  static constexpr Names kNames{kName, "input", "filter", "the result"};

  static Tensor compute(const Tensor& input, const Tensor& filter, const Bias& bias,
                        GRADOPS_CONV_PARAMETERS) {
    const Attributes attributes = Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS);
    const Shape shape = output_shape(kNames, attributes, input.sym_sizes(), filter.sym_sizes());
    check_bias(kName, as_tensor(bias), shape[attributes.format.channels]);
    return run_pass(kNames, attributes, Pass::kOutput, {input, filter, {}, as_tensor(bias)}, shape);
  }

  static auto save(Wanted wanted, const Tensor& input, const Tensor& filter, const Bias&,
                   GRADOPS_CONV_PARAMETERS) {
    return keep(wanted, input, filter, Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS));
  }

  template <typename... Rest>
  static Tensor tangent(const Tensors& tangents, const Tensor& input, const Tensor& filter,
                        const Bias&, Rest... rest) {
    return product_rule(tangents, input, filter, [&](const auto&... operands) {
      return call<Conv2d>(operands..., rest...);
    });
  }
};

// The bias serves conv2d_transpose, which would otherwise need another pass over its result.
struct Conv2dBackpropInput : PassOperator<Pass::kInput, Pass::kOutput, Pass::kFilter> {
  static constexpr const char* kName = "conv2d_backprop_input";
  static constexpr size_t kInputs = 3;
  static constexpr Names kNames{kName, "input_sizes", "filter", "out_backprop"};

  static Tensor compute(const Tensor& out_backprop, const Tensor& filter, const Bias& bias,
                        Sizes input_sizes, GRADOPS_CONV_PARAMETERS) {
    const Attributes attributes = Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS);
    const Shape shape =
        input_shape(kNames, attributes, input_sizes, filter.sym_sizes(), out_backprop.sym_sizes());
    check_bias(kName, as_tensor(bias), shape[attributes.format.channels]);
    return run_pass(kNames, attributes, Pass::kInput, {{}, filter, out_backprop, as_tensor(bias)},
                    shape);
  }

  static auto save(Wanted wanted, const Tensor& out_backprop, const Tensor& filter, const Bias&,
                   Sizes, GRADOPS_CONV_PARAMETERS) {
    return keep(wanted, out_backprop, filter, Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS));
  }

  template <typename... Rest>
  static Tensor tangent(const Tensors& tangents, const Tensor& out_backprop, const Tensor& filter,
                        const Bias&, Rest... rest) {
    return product_rule(tangents, out_backprop, filter, [&](const auto&... operands) {
      return call<Conv2dBackpropInput>(operands..., rest...);
    });
  }
};

struct Conv2dBackpropFilter : PassOperator<Pass::kFilter, Pass::kInput, Pass::kOutput> {
  static constexpr const char* kName = "conv2d_backprop_filter";
  static constexpr size_t kInputs = 2;
  static constexpr Names kNames{kName, "input", "filter_sizes", "out_backprop"};

  static Tensor compute(const Tensor& input, const Tensor& out_backprop, Sizes filter_sizes,
                        GRADOPS_CONV_PARAMETERS) {
    const Attributes attributes = Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS);
    check_shapes(kNames, attributes, input.sym_sizes(), filter_sizes, out_backprop.sym_sizes());
    return run_pass(kNames, attributes, Pass::kFilter, {input, {}, out_backprop, {}}, filter_sizes);
  }

  static auto save(Wanted wanted, const Tensor& input, const Tensor& out_backprop, Sizes,
                   GRADOPS_CONV_PARAMETERS) {
    return keep(wanted, input, out_backprop, Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS));
  }

  template <typename... Rest>
  static Tensor tangent(const Tensors& tangents, const Tensor& input, const Tensor& out_backprop,
                        Rest... rest) {
    return product_rule(tangents, input, out_backprop,
                        [&](const Tensor& a, const Tensor& b, const Bias&) {
                          return call<Conv2dBackpropFilter>(a, b, rest...);
                        });
  }
};

Tensor call_pass(Pass pass, const Attributes& attributes, const Operands& operands, Sizes shape) {
  const Bias bias = operands.bias.defined() ? Bias(operands.bias) : Bias();
  return attributes.spread([&](GRADOPS_CONV_PARAMETERS) {
    if (pass == Pass::kOutput) {
      return call<Conv2d>(operands.input, operands.filter, bias, GRADOPS_CONV_ARGUMENTS);
    }
    if (pass == Pass::kInput) {
      return call<Conv2dBackpropInput>(operands.output, operands.filter, bias, shape,
                                       GRADOPS_CONV_ARGUMENTS);
    }
    return call<Conv2dBackpropFilter>(operands.input, operands.output, shape,
                                      GRADOPS_CONV_ARGUMENTS);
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
    const Attributes attributes = Attributes::parse(kName, strides, padding, explicit_paddings,
                                                    dilations, data_format, "HWIO", true);
    attributes.check_image(kName, "input", input.sym_sizes());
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

struct Conv2dTranspose {
  static constexpr const char* kName = "conv2d_transpose";

  static Tensor compute(const Tensor& input, const Tensor& filter, const Bias& bias,
                        at::OptionalSymIntArrayRef output_size, GRADOPS_CONV_PARAMETERS) {
    constexpr Names kNames{kName, "output_size", "filter", "input"};
    const Attributes attributes = Attributes::parse(kName, GRADOPS_CONV_ARGUMENTS);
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

template <typename Op, typename... Operands>
Tensor call_with(const Conv2dOptions& options, const Operands&... operands) {
  return call<Op>(operands..., options.strides, options.padding, options.explicit_paddings,
                  options.dilations, options.data_format, options.filter_format,
                  options.use_cudnn_on_gpu);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  // explicit_paddings is optional, as PyTorch 2.11's AOTInductor cannot pass an empty list.
  const std::string sliding =
      "int[] strides=[1], str padding=\"VALID\", int[]? explicit_paddings=None, int[] "
      "dilations=[1], "
      "str data_format=\"NCHW\"";
  const std::string rest =
      sliding + ", str filter_format=\"OIHW\", bool use_cudnn_on_gpu=True) -> Tensor";
  const std::string layer = "(Tensor input, Tensor filter, Tensor? bias=None, ";
  define_autocasting<Conv2d>(library, layer + rest);
  define_autocasting<Conv2dBackpropInput>(
      library, "(Tensor out_backprop, Tensor filter, Tensor? bias, SymInt[] input_sizes, " + rest);
  define_autocasting<Conv2dBackpropFilter>(
      library, "(Tensor input, Tensor out_backprop, SymInt[] filter_sizes, " + rest);
  define_composite<DepthwiseConv2d>(library, layer + sliding + ") -> Tensor");
  define_composite<Conv2dTranspose>(library, layer + "SymInt[]? output_size=None, " + rest);
  library.def("_force_conv_route(str route) -> str", &force_route);
}

}  // namespace conv

at::Tensor conv2d(const at::Tensor& input, const at::Tensor& filter, const conv::Bias& bias,
                  const Conv2dOptions& options) {
  return conv::call_with<conv::Conv2d>(options, input, filter, bias);
}

at::Tensor conv2d_backprop_input(at::IntArrayRef input_sizes, const at::Tensor& filter,
                                 const at::Tensor& out_backprop, const Conv2dOptions& options) {
  return conv::call_with<conv::Conv2dBackpropInput>(options, out_backprop, filter, conv::Bias(),
                                                    c10::fromIntArrayRefSlow(input_sizes));
}

at::Tensor conv2d_backprop_filter(const at::Tensor& input, at::IntArrayRef filter_sizes,
                                  const at::Tensor& out_backprop, const Conv2dOptions& options) {
  return conv::call_with<conv::Conv2dBackpropFilter>(options, input, out_backprop,
                                                     c10::fromIntArrayRefSlow(filter_sizes));
}

at::Tensor depthwise_conv2d(const at::Tensor& input, const at::Tensor& filter,
                            const conv::Bias& bias, const Conv2dOptions& options) {
  return call<conv::DepthwiseConv2d>(input, filter, bias, options.strides, options.padding,
                                     options.explicit_paddings, options.dilations,
                                     options.data_format);
}

at::Tensor conv2d_transpose(const at::Tensor& input, const at::Tensor& filter,
                            const conv::Bias& bias, at::OptionalIntArrayRef output_size,
                            const Conv2dOptions& options) {
  at::OptionalSymIntArrayRef sizes;
  if (output_size) sizes = c10::fromIntArrayRefSlow(*output_size);
  return conv::call_with<conv::Conv2dTranspose>(options, input, filter, bias, sizes);
}

}  // namespace torch_gradops

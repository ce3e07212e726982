// ATen's resize and its backward, as operators that `torch.compile` cannot look into.
//
// Inductor breaks a resize into indexing before any kernel sees it. These keep it whole, so that
// it meets `accelerate`'s switch when it runs, as it does in eager mode.
#include "ops/framework/operator.h"
#include "ops/resize/interpolate_map.h"
#include "ops/window/layout.h"

namespace torch_gradops::acceleration {

using resizing::Filter;
using resizing::Mode;

template <bool kBackward>
struct OpaqueResize : Linear<OpaqueResize<kBackward>> {
  static constexpr const char* kName = kBackward ? "_aten_resize_grad" : "_aten_resize";

  static at::Tensor compute(const at::Tensor& input, c10::SymIntArrayRef size,
                            at::ArrayRef<double> factors, std::string_view mode_name,
                            bool align_corners, bool antialias) {
    const Mode& mode = Mode::named(mode_name, input.dim() - 2, antialias);
    const auto axes = static_cast<size_t>(input.dim() - 2);
    TORCH_CHECK_VALUE(size.size() == axes && (factors.empty() || factors.size() == axes), kName,
                      ": size and any scale_factor must have one entry per side, got ", size,
                      " and ", factors);
    c10::SymDimVector shape(input.sym_sizes().slice(0, 2));
    shape.append(size.begin(), size.end());
    const at::MemoryFormat layout = mode.aten_layout(input, kBackward);
    if (input.is_meta()) return new_result(input, shape, input.scalar_type(), layout);
    const at::IntArrayRef result_shape = C10_AS_INTARRAYREF_SLOW(shape);
    if (mode.filter == Filter::kBins)
      return window::with_exact_strides(pool(input, result_shape), layout);

    torch::jit::Stack stack{input, (kBackward ? input.sizes() : result_shape).slice(2)};
    if (kBackward) stack.emplace_back(result_shape);
    if (mode.has_corners()) stack.emplace_back(align_corners);
    for (size_t i = 0; i < axes; ++i)
      stack.push_back(factors.empty() ? c10::IValue() : c10::IValue(factors[i]));
    return window::with_exact_strides(call_aten(mode.aten_op(axes, antialias), stack), layout);
  }

  static auto save(Wanted, const at::Tensor& input, c10::SymIntArrayRef,
                   at::ArrayRef<double> factors, std::string_view mode, bool align_corners,
                   bool antialias) {
    return std::tuple(input.sym_sizes().slice(2).vec(), factors.vec(), std::string(mode),
                      align_corners, antialias);
  }

  template <typename... Attributes>
  static Tensors backward(const at::Tensor& grad, Wanted, const Attributes&... attributes) {
    return {call<OpaqueResize<!kBackward>>(grad, attributes...)};
  }

 private:
  static at::Tensor call_aten(const std::string& op, torch::jit::Stack stack) {
    const std::string name = "aten::" + op + (kBackward ? "_backward" : "");
    c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "").callBoxed(stack);
    return stack[0].toTensor();
  }

  static at::Tensor pool(const at::Tensor& input, at::IntArrayRef shape) {
    if (input.dim() == 3)
      return pool(input.unsqueeze(2), {shape[0], shape[1], 1, shape[2]}).squeeze(2);
    // Of the forward call's input, backward reads only the shape and the layout.
    const c10::IValue second =
        kBackward ? c10::IValue(input.new_empty({0}).resize_(shape, input.suggest_memory_format()))
                  : c10::IValue(shape.slice(2));
    return call_aten(c10::str("_adaptive_avg_pool", input.dim() - 2, "d"), {input, second});
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  const std::string signature =
      "(Tensor input, SymInt[] size, float[] scale_factor, str mode, bool align_corners, "
      "bool antialias) -> Tensor";
  define<OpaqueResize<false>>(library, signature);
  define<OpaqueResize<true>>(library, signature);
}

}  // namespace torch_gradops::acceleration

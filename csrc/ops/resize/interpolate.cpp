// The operators for PyTorch's interpolate: its arguments and its refusals.
#include "torch_gradops/interpolate.h"

#include "ops/framework/operator.h"
#include "ops/resize/interpolate_map.h"

namespace torch_gradops {
namespace resizing {

// `interleaved` says that the forward call's input is dense with its channels innermost. That
// decides which pixels PyTorch picks, and so the gradient must know it too.
template <bool kAdjoint>
struct SizedInterpolate : Linear<SizedInterpolate<kAdjoint>> {
  static constexpr const char* kName = kAdjoint ? "interpolate_grad" : "_interpolate";

  static at::Tensor compute(const at::Tensor& input, c10::SymIntArrayRef size,
                            at::ArrayRef<double> factors, std::string_view mode_name,
                            bool align_corners, bool antialias, bool interleaved) {
    const TorchResize resize{kAdjoint ? kName : kInterpolate,
                             Mode::named(mode_name, input.dim() - 2, antialias),
                             kAdjoint,
                             factors,
                             align_corners,
                             antialias,
                             interleaved};
    return resize(input, size);
  }

  static auto save(Wanted, const at::Tensor& input, c10::SymIntArrayRef,
                   at::ArrayRef<double> factors, std::string_view mode, bool align_corners,
                   bool antialias, bool interleaved) {
    return std::tuple(input.sym_sizes().slice(2).vec(), factors.vec(), std::string(mode),
                      align_corners, antialias, interleaved);
  }

  template <typename... Attributes>
  static Tensors backward(const at::Tensor& grad, Wanted, c10::SymIntArrayRef sides,
                          at::ArrayRef<double> factors, std::string_view mode,
                          const Attributes&... attributes) {
    const auto is_one = [](const c10::SymInt& side) { return side.maybe_as_int() == 1; };
    // As for ATen's mean, every pixel shares one number and nothing of the input's size is written.
    if (!kAdjoint && mode == "area" && std::ranges::all_of(grad.sym_sizes().slice(2), is_one)) {
      c10::SymDimVector shape(grad.sym_sizes().slice(0, 2));
      shape.append(sides.begin(), sides.end());
      return {grad.div(c10::Scalar(c10::multiply_integers(sides))).expand_symint(shape)};
    }
    return {call<SizedInterpolate<!kAdjoint>>(grad, sides, factors, mode, attributes...)};
  }

  static void define_in(torch::Library& library) {
    define<SizedInterpolate>(library, Resampling::first_arguments(kAdjoint) +
                                          "float[] scale_factor, str mode, bool align_corners, "
                                          "bool antialias, bool interleaved=False) -> Tensor");
  }
};

static c10::SymInt scaled(const c10::SymInt& side, double factor) {
  TORCH_CHECK(factor > 0 && factor < kSideLimit, kInterpolate,
              ": scale_factor must be positive and below ", kSideLimit, ", got ", factor);
  if (const auto known = side.maybe_as_int())
    return static_cast<int64_t>(std::min(*known * factor, 0x1p61));
  if (factor == std::floor(factor)) return side * static_cast<int64_t>(factor);
  return c10::SymInt((c10::SymFloat(side) * factor).toSymNodeImpl()->floor());
}

struct Interpolate {
  static constexpr const char* kName = "interpolate";

  static at::Tensor compute(const at::Tensor& input, at::OptionalSymIntArrayRef size,
                            std::optional<at::ArrayRef<double>> factors, std::string_view mode_name,
                            std::optional<bool> align_corners, std::optional<bool> recompute,
                            bool antialias) {
    const int64_t axes = input.dim() - 2;
    const at::ArrayRef<double> scales = factors.value_or(at::ArrayRef<double>());
    TORCH_CHECK_VALUE(size.has_value() != factors.has_value(), kName,
                      ": give either size or scale_factor, got ", size ? "both" : "neither");
    TORCH_CHECK_VALUE(
        static_cast<int64_t>(size ? size->size() : scales.size()) == std::max<int64_t>(axes, 0),
        kName, ": ", size ? "size" : "scale_factor", " must have one entry for each side of input ",
        input.sym_sizes(), ", got ", size ? c10::str(*size) : c10::str(scales));
    TORCH_CHECK_VALUE(!(size && recompute.value_or(false)), kName,
                      ": recompute_scale_factor needs scale_factor, got size");
    const Mode& mode = Mode::named(mode_name, axes, antialias);
    TORCH_CHECK_VALUE(!align_corners || mode.has_corners(), kName,
                      ": align_corners must be None for the mode ", mode_name, ", got ",
                      align_corners.value_or(false) ? "True" : "False");
    TORCH_CHECK_VALUE(!align_corners.value_or(false) || mode_name != "lanczos", kName,
                      ": align_corners must not be set for the mode lanczos, got True");

    c10::SymDimVector shape(input.sym_sizes());
    for (int64_t i = 0; i < axes; ++i)
      shape[2 + i] = size ? (*size)[i] : scaled(shape[2 + i], scales[i]);
    const auto sides = c10::SymIntArrayRef(shape).slice(2);
    const auto any_below = [](c10::SymIntArrayRef sizes, int64_t least) {
      return std::ranges::any_of(sizes,
                                 [&](const c10::SymInt& side) { return known_below(side, least); });
    };
    const bool pools = mode.filter == Filter::kBins;
    TORCH_CHECK(
        !any_below(sides, pools ? 0 : 1) && !any_below(input.sym_sizes().slice(pools ? 2 : 1), 1),
        kName, ": input and size must have sides above 0, got input ", input.sym_sizes(),
        " and size ", sides);
    if (pools && any_below(c10::SymIntArrayRef(shape).slice(1), 1))
      return input.narrow(2, 0, 0).reshape_symint(shape);
    const at::Tensor result = call<SizedInterpolate<false>>(
        input, sides, size || recompute.value_or(false) ? at::ArrayRef<double>() : scales,
        mode_name, align_corners.value_or(false), antialias,
        mode.filter == Filter::kNearest && is_interleaved(input));
    return pools && axes == 3 ? result.contiguous()
                              : result;  // PyTorch keeps no other format there
  }

  // Goes to float32 wherever this PyTorch's own operator does.
  template <c10::DispatchKey kKey>
  static at::Tensor autocast(const at::Tensor& input, at::OptionalSymIntArrayRef size,
                             std::optional<at::ArrayRef<double>> factors, std::string_view mode,
                             std::optional<bool> align_corners, std::optional<bool> recompute,
                             bool antialias) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(kKey);
    const auto widens = [&] {
      const int64_t axes = input.dim() - 2;
      const std::string name =
          "aten::" + Mode::named(mode, axes, antialias).aten_op(axes, antialias);
      const auto aten = c10::Dispatcher::singleton().findSchema({name, ""});
      return aten && aten->hasKernelForDispatchKey(kKey);
    };
    const bool narrow = input.scalar_type() == at::kHalf || input.scalar_type() == at::kBFloat16;
    return call<Interpolate>(narrow && widens() ? input.to(at::kFloat) : input, size, factors, mode,
                             align_corners, recompute, antialias);
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  using c10::DispatchKey;
  SizedInterpolate<false>::define_in(library);
  SizedInterpolate<true>::define_in(library);
  define_composite<Interpolate>(
      library,
      "(Tensor input, SymInt[]? size=None, float[]? scale_factor=None, str mode=\"nearest\", bool? "
      "align_corners=None, "
      "bool? recompute_scale_factor=None, bool antialias=False) -> Tensor");
  library.impl(
      Interpolate::kName,
      torch::dispatch(DispatchKey::AutocastCPU, &Interpolate::autocast<DispatchKey::AutocastCPU>));
  library.impl(Interpolate::kName,
               torch::dispatch(DispatchKey::AutocastCUDA,
                               &Interpolate::autocast<DispatchKey::AutocastCUDA>));
}

}  // namespace resizing

at::Tensor interpolate(const at::Tensor& input, at::OptionalIntArrayRef size,
                       std::optional<at::ArrayRef<double>> scale_factor, std::string_view mode,
                       std::optional<bool> align_corners,
                       std::optional<bool> recompute_scale_factor, bool antialias) {
  at::OptionalSymIntArrayRef sides;
  if (size) sides.emplace(c10::fromIntArrayRefSlow(*size));
  return call<resizing::Interpolate>(input, sides, scale_factor, mode, align_corners,
                                     recompute_scale_factor, antialias);
}

at::Tensor interpolate_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                            at::ArrayRef<double> scale_factor, std::string_view mode,
                            bool align_corners, bool antialias) {
  return call<resizing::SizedInterpolate<true>>(grad, c10::fromIntArrayRefSlow(input_size),
                                                scale_factor, mode, align_corners, antialias,
                                                resizing::is_interleaved(grad));
}

}  // namespace torch_gradops

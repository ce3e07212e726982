// The operators for PyTorch's interpolate: its arguments, its refusals and its coordinates.
#include "torch_gradops/interpolate.h"

#include <ATen/Version.h>

#include "ops/operator.h"
#include "ops/resample.h"

namespace torch_gradops {
namespace resizing {

constexpr std::string_view kInterpolate = "interpolate";

struct Mode {
  std::string_view name;
  int64_t axes;  // 0 for any
  Filter filter;
  std::optional<Filter> antialiased;
  std::string_view aten;  // the stem of the ATen operator that PyTorch calls

  static const Mode& named(std::string_view name, int64_t axes, bool antialias) {
    static constexpr std::array<Mode, 8> kAll{
        {{"nearest", 0, Filter::kNearest, {}, "upsample_nearest"},
         {"bilinear", 2, Filter::kLinear, Filter::kTriangle, "upsample_bilinear"},
         {"nearest-exact", 0, Filter::kNearest, {}, "_upsample_nearest_exact"},
         {"linear", 1, Filter::kLinear, {}, "upsample_linear"},
         {"trilinear", 3, Filter::kLinear, {}, "upsample_trilinear"},
         {"bicubic", 2, Filter::kCubic, Filter::kKeys, "upsample_bicubic"},
         {"area", 0, Filter::kBins, {}, "adaptive_avg_pool"},
         {"lanczos", 2, Filter::kLanczos3, Filter::kLanczos3, "upsample_lanczos"}}};
    const Mode* mode = std::ranges::find(kAll, name, &Mode::name);
    const bool known = mode != kAll.end();
    TORCH_CHECK_VALUE(!antialias || (known && mode->antialiased && axes == 2), kInterpolate,
                      ": antialias needs 4-D input and the mode bilinear, bicubic or lanczos, got ",
                      axes + 2, "-D and \"", name, "\"");
    TORCH_CHECK_NOT_IMPLEMENTED(
        known && axes >= 1 && axes <= 3 && (mode->axes == 0 || mode->axes == axes), kInterpolate,
        ": mode must be nearest, nearest-exact or area (3-D to 5-D input), linear (3-D), bilinear, "
        "bicubic or "
        "lanczos (4-D), or trilinear (5-D), got \"",
        name, "\" and ", axes + 2, "-D");
    TORCH_CHECK_VALUE(antialias || name != "lanczos", kInterpolate,
                      ": the mode lanczos needs antialias, got False");
    return *mode;
  }

  bool has_corners() const { return filter != Filter::kNearest && filter != Filter::kBins; }
};

// One call's map from targets to sources, as the kernel that PyTorch would run makes it.
//
// Its kernels differ in when they ignore a scale factor, and the nearest ones in how they round.
// tests/test_interpolate.py holds these rules to the PyTorch that is installed.
struct TorchMap {
  const Mode& mode;
  bool align_corners, antialias;
  bool float64, on_gpu;
  size_t axes;
  bool keeps_all_sides;
  bool by_pixel;  // the CPU's nearest kernel that copies whole pixels, and not its general one

  // `factor` is 0 where the sizes alone decide.
  Axis axis(int sources, int targets, double factor) const {
    Axis axis{sources, targets, antialias ? mode.antialiased.value_or(mode.filter) : mode.filter,
              Coordinates::kHalfPixel, antialias};
    if (ignores_factor(sources, targets)) factor = 0;
    double scale = factor > 0 ? 1 / factor : static_cast<double>(sources) / targets;
    if (align_corners && sources == targets) scale = 1;
    if (align_corners && sources != targets)
      scale = targets > 1 ? (sources - 1.0) / (targets - 1) : 0;
    if (mode.name == "nearest") axis.coordinates = Coordinates::kAsymmetric;
    if (align_corners && !antialias) axis.coordinates = Coordinates::kAlignCorners;
    axis.scale = static_cast<float>(scale);
    const bool general_nearest = mode.filter == Filter::kNearest && !on_gpu && !by_pixel;
    if (float64 && (mode.has_corners() || general_nearest))
      axis.precise_scale = std::max(scale, 1e-300);
    axis.fused = general_nearest && !float64 && mode.name == "nearest-exact" && aten_has_fma();
    return axis;
  }

 private:
  bool ignores_factor(int sources, int targets) const {
    const bool same = sources == targets, nearest = mode.filter == Filter::kNearest;
    if (mode.filter == Filter::kBins) return true;
    if (on_gpu) return nearest && axes == 2 ? same : keeps_all_sides && !antialias;
    if (nearest) return by_pixel && mode.name == "nearest" && (same || targets == 2 * sources);
    return same && (antialias || mode.filter != Filter::kCubic);
  }

  static bool aten_has_fma() {
#ifdef __x86_64__
    static const bool has = at::get_cpu_capability().starts_with("AVX");
    return has;
#else
    return true;
#endif
  }
};

// `interleaved` says that the forward call's input is dense with its channels innermost. That
// decides which pixels PyTorch picks, and so the gradient must know it too.
template <bool kAdjoint>
struct SizedInterpolate : Linear<SizedInterpolate<kAdjoint>> {
  static constexpr const char* kName = kAdjoint ? "interpolate_grad" : "_interpolate";

  static at::Tensor compute(const at::Tensor& input, c10::SymIntArrayRef size,
                            at::ArrayRef<double> factors, std::string_view mode_name,
                            bool align_corners, bool antialias, bool interleaved) {
    const std::string_view op = kAdjoint ? kName : kInterpolate;
    const Mode& mode = Mode::named(mode_name, input.dim() - 2, antialias);
    const auto axes = static_cast<size_t>(input.dim() - 2);
    TORCH_CHECK_VALUE(factors.empty() || factors.size() == size.size(), op,
                      ": scale_factor must be empty or have one entry per side, got ", factors);
    // Called only once the sizes are checked, and are plain numbers.
    const auto axis = [&](size_t index, int sources, int targets) {
      const double factor = factors.empty() ? 0 : factors[index];
      // The bands' bounds rely on this.
      TORCH_CHECK_VALUE(factors.empty() || std::floor(sources * factor) == targets, op,
                        ": scale_factor must turn a side of ", sources, " into ", targets, ", got ",
                        factor);
      const at::IntArrayRef from = input.sizes().slice(2), to = C10_AS_INTARRAYREF_SLOW(size);
      const at::IntArrayRef resized = kAdjoint ? from : to;
      const bool by_pixel = (interleaved && axes > 1 && input.size(1) > 3) ||
                            (axes == 2 && resized[0] + resized[1] <= 128);
      return TorchMap{mode,
                      align_corners && mode.has_corners(),
                      antialias,
                      input.scalar_type() == at::kDouble,
                      input.is_cuda(),
                      axes,
                      from == to,
                      by_pixel}
          .axis(sources, targets, factor);
    };
    return resample({op, kAdjoint, {.channels = 1, .height = 2}, axes, mode.filter, axis}, input,
                    size);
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

// Symbolic strides pass if they are known to be so, which adds no guard.
static bool is_interleaved(const at::Tensor& image) {
  if (image.dim() != 4 && image.dim() != 5) return false;
  const c10::SymIntArrayRef sizes = image.sym_sizes(), strides = image.sym_strides();
  c10::SymInt step = 1;
  for (int64_t i = image.dim(); i > 0; --i) {
    const int64_t axis = i == image.dim() ? 1 : i == 1 ? 0 : i;
    if (!TORCH_STATICALLY_KNOWN_TRUE(sizes[axis].sym_eq(1).sym_or(strides[axis].sym_eq(step))))
      return false;
    step *= sizes[axis];
  }
  return true;
}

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
      const std::string name = std::string(antialias ? "aten::_" : "aten::")
                                   .append(Mode::named(mode, axes, antialias).aten) +
                               std::to_string(axes) + (antialias ? "d_aa" : "d");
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
                                                scale_factor, mode, align_corners, antialias, resizing::is_interleaved(grad));
}

}  // namespace torch_gradops

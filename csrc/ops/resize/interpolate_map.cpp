#include "ops/resize/interpolate_map.h"

#include <ATen/Version.h>

namespace torch_gradops::resizing {
namespace {

// One call's map from targets to sources.
//
// PyTorch's kernels differ in when they ignore a scale factor, and the nearest ones in how they
// round. tests/resize/test_interpolate.py holds these rules to the PyTorch that is installed.
struct TorchMap {
  const Mode& mode;
  bool align_corners, antialias;
  bool float64, on_gpu;
  size_t axes;
  bool keeps_all_sides;
  bool by_pixel;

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

}  // namespace

std::span<const Mode> Mode::all() {
  static constexpr std::array<Mode, 8> kAll{
      {{"nearest", 0, Filter::kNearest, {}, "upsample_nearest"},
       {"bilinear", 2, Filter::kLinear, Filter::kTriangle, "upsample_bilinear"},
       {"nearest-exact", 0, Filter::kNearest, {}, "_upsample_nearest_exact"},
       {"linear", 1, Filter::kLinear, {}, "upsample_linear"},
       {"trilinear", 3, Filter::kLinear, {}, "upsample_trilinear"},
       {"bicubic", 2, Filter::kCubic, Filter::kKeys, "upsample_bicubic"},
       {"area", 0, Filter::kBins, {}, "adaptive_avg_pool"},
       {"lanczos", 2, Filter::kLanczos3, Filter::kLanczos3, "upsample_lanczos"}}};
  return kAll;
}

const Mode& Mode::named(std::string_view name, int64_t axes, bool antialias) {
  const auto mode = std::ranges::find(all(), name, &Mode::name);
  const bool known = mode != all().end();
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

bool Mode::takes(int64_t given_axes, bool antialias) const {
  if (axes != 0 && axes != given_axes) return false;
  return antialias ? antialiased.has_value() : name != "lanczos";
}

std::string Mode::aten_op(int64_t given_axes, bool antialias) const {
  return c10::str(antialias ? "_" : "", aten, given_axes, antialias ? "d_aa" : "d");
}

at::MemoryFormat Mode::aten_layout(const at::Tensor& given, bool backward) const {
  const bool volume = given.dim() == 5;
  const bool keeps = filter == Filter::kBins ? !volume
                                             : !backward || filter == Filter::kLinear ||
                                                   (filter == Filter::kNearest && !volume);
  return keeps ? given.suggest_memory_format() : at::MemoryFormat::Contiguous;
}

at::Tensor TorchResize::operator()(const at::Tensor& input, c10::SymIntArrayRef size) const {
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
    const at::IntArrayRef resized = adjoint ? from : to;
    const bool by_pixel = always_by_pixel || (interleaved && axes > 1 && input.size(1) > 3) ||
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
  return resample({op, adjoint, DataFormat::planar(axes), axes, mode.filter, axis}, input, size);
}

bool is_interleaved(const at::Tensor& image) {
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

}  // namespace torch_gradops::resizing

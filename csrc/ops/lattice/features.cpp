// The operator that divides pixels' positions and channels by fixed widths.
#include "core/lattice/features.h"

#include "ops/framework/device.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"
#include "ops/lattice/rows.h"

namespace torch_gradops::lattice {

using Widths = at::ArrayRef<double>;

struct MakeFeatures {
  static constexpr const char* kName = "_image_features";
  static constexpr size_t kInputs = 1;

  static at::Tensor compute(const at::Tensor& image, Widths position_widths, Widths color_widths,
                            bool float64) {
    const auto positions = static_cast<int64_t>(position_widths.size()),
               colors = static_cast<int64_t>(color_widths.size());
    check_real(kName, "image", image);
    TORCH_CHECK_VALUE(
        (image.dim() == 4 || image.dim() == 5) &&
            (positions == 0 || positions == image.dim() - 2) &&
            (colors == 0 || image.sym_size(1) == colors) && positions + colors <= kMostDimensions,
        kName,
        ": image must be 4-D or 5-D, with a width for all of its axes or none, likewise for ",
        "its channels, and at most ", kMostDimensions, " in all, got shape ", image.sym_sizes(),
        " with ", position_widths, " and ", color_widths);
    c10::SymDimVector shape(image.sym_sizes());
    shape[1] = positions + colors;
    TORCH_CHECK_VALUE(known_elements(shape) <= INT32_MAX, kName,
                      ": the result must have fewer than 2^31 elements, got shape ",
                      c10::SymIntArrayRef(shape));
    const at::ScalarType real = float64 ? at::kDouble : at::kFloat;
    at::Tensor features = new_result(image, shape, real);
    if (image.is_meta() || features.numel() == 0) return features;

    const bool bytes = image.scalar_type() == at::kByte;
    const at::Tensor pixels = colors == 0 ? at::Tensor() : dense(bytes ? image : image.to(real));
    const Shape made = shape_of(features);
    ImageFeatures job{.image = colors == 0 ? Field{} : field_of(pixels),
                      .bytes = bytes,
                      .dtype = made.dtype,
                      .batch = made.batch,
                      .points = made.points,
                      .sides = {},
                      .positions = static_cast<int>(positions),
                      .dimensions = static_cast<int>(made.channels),
                      .widths = {},
                      .features = features.mutable_data_ptr()};
    std::ranges::reverse_copy(image.sizes().slice(2), job.sides);
    std::ranges::copy(color_widths, std::ranges::copy(position_widths, job.widths).out);
    launch(image.device(), job);
    return features;
  }

  static auto save(Wanted, const at::Tensor&, Widths position_widths, Widths color_widths,
                   bool float64) {
    return std::tuple(color_widths.vec(), !position_widths.empty(), float64);
  }

  static Tensors backward(const at::Tensor& grad, Wanted, Widths color_widths, bool has_positions,
                          bool float64) {
    if (color_widths.empty()) return {at::Tensor()};
    const at::Tensor colors = grad.slice(1, has_positions ? grad.dim() - 2 : 0);
    return {call<MakeFeatures>(colors, Widths(), color_widths, float64)};
  }

  // Infinite widths make the positions zero.
  static at::Tensor tangent(const Tensors& tangents, const at::Tensor&, Widths position_widths,
                            Widths color_widths, bool float64) {
    const std::vector still(position_widths.size(), std::numeric_limits<double>::infinity());
    return call<MakeFeatures>(tangents[0], still, color_widths, float64);
  }
};

at::Tensor image_features(const at::Tensor& image, Widths position_widths, Widths color_widths,
                          bool float64) {
  return call<MakeFeatures>(image, position_widths, color_widths, float64);
}

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  define<MakeFeatures>(
      library,
      "(Tensor image, float[] position_widths, float[] color_widths, bool float64) -> Tensor");
}

}  // namespace torch_gradops::lattice

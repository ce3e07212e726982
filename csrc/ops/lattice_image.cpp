// Lattices whose points are an image's pixels, and the filters on them.
//
// Building and filtering are two operators, because torch.compile wants a size that depends on the
// data, here the number of vertices, to appear in the result of the operator that finds it.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>

#include "core/lattice.h"
#include "ops/lattice.h"
#include "ops/operator.h"
#include "ops/tensors.h"

namespace torch_gradops {
namespace lattice {

// A public function's names for its arguments, and its published theta_beta.
struct Caller {
  std::string_view op, values, image;
  double theta_beta;

  static const Caller& named(std::string_view op) {
    static constexpr std::array<Caller, 5> kAll{{{"high_dim_filter", "input", "rgb", 0},
                                                 {"bilateral_filter", "input", "guide", 0},
                                                 {"dense_crf", "logits", "image", 13},
                                                 {"CrfRnn", "logits", "image", 3},
                                                 {"DenseCrfLoss", "probabilities", "image", 15}}};
    const auto found = std::ranges::find(kAll, op, &Caller::op);
    TORCH_CHECK_VALUE(found != kAll.end(), "image_lattice: op must name a filter or a CRF, got \"",
                      op, "\"");
    return *found;
  }
};

void check_images(std::string_view op, const at::Tensor& values, const at::Tensor& image) {
  const Caller& names = Caller::named(op);
  result_type(op, names.values, values);
  result_type(op, names.image, image);
  TORCH_CHECK_VALUE(values.dim() >= 3 && values.dim() <= 5, op, ": ", names.values,
                    " must be [C, H, W], [N, C, H, W] or [N, C, D, H, W], got shape ",
                    values.sym_sizes());
  const size_t batched = values.dim() > 3;
  const auto shape = values.sym_sizes(), sides = shape.slice(batched + 1);
  TORCH_CHECK_VALUE(image.dim() == values.dim() &&
                        image.sym_sizes().slice(0, batched) == shape.slice(0, batched) &&
                        image.sym_sizes().slice(batched + 1) == sides,
                    op, ": ", names.image, " must have shape [",
                    batched ? c10::str(shape[0], ", ") : "", "channels, ", c10::Join(", ", sides),
                    "], channels first, to match ", names.values, " ", shape, ", got ",
                    image.sym_sizes());
  TORCH_CHECK_VALUE(image.device() == values.device(), op, ": ", names.image,
                    " must be on the device of ", names.values, ", ", values.device(), ", got ",
                    image.device());
}

struct Bandwidth {
  std::string_view op, name, per;
  at::ArrayRef<double> numbers;
  const std::optional<at::Tensor>& factor;

  // One value for each of `count` features, on the device: CUDA would turn a division by a host
  // scalar into a multiplication, which rounds differently.
  at::Tensor expanded(int64_t count, const at::TensorOptions& options) const {
    const auto fits = [&](const c10::SymInt& given) { return given == 1 || given == count; };
    TORCH_CHECK_VALUE(fits(static_cast<int64_t>(numbers.size())) &&
                          (!factor || (factor->dim() <= 1 && fits(factor->sym_numel()))),
                      op, ": ", name, " must be one number or ", count, ", one per ", per, ", got ",
                      factor ? c10::str("shape ", factor->sym_sizes()) : c10::str(numbers));
    Tensors each;
    for (const double number : numbers) {
      const auto rounded = static_cast<float>(number);
      TORCH_CHECK_VALUE(rounded > 0 && std::isfinite(rounded), op, ": ", name,
                        " must be positive and finite, got ", number);
      each.push_back(at::full({1}, rounded, options));
    }
    at::Tensor values = each.size() == 1 ? each[0] : at::cat(each);
    if (factor) {
      result_type(op, name, *factor);
      // A NaN feature is refused when the lattice is built, so this check needs no synchronisation.
      values = values.mul(factor->to(options));
      values = values.where(values.gt(0).logical_and(values.isfinite()),
                            std::numeric_limits<double>::quiet_NaN());
    }
    return values.expand({count});
  }

  std::string describe(std::string_view numerator) const {
    return c10::str(op, ": ", factor ? c10::str(name, " must be positive and finite, and ") : "",
                    numerator, " / ", name);
  }
};

struct ImageLattice {
  static constexpr const char* kName = "image_lattice";

  static Tensors compute(std::string_view op, const at::Tensor& values, const at::Tensor& image,
                         bool bilateral, at::ArrayRef<double> position_theta,
                         const std::optional<at::Tensor>& position_factor,
                         at::ArrayRef<double> color_theta,
                         const std::optional<at::Tensor>& color_factor) {
    check_images(op, values, image);
    const Caller& names = Caller::named(op);
    const at::Tensor guide = image.dim() == 3 ? image.unsqueeze(0) : image;
    const int64_t axes = guide.dim() - 2;
    const auto is_double = [](const std::optional<at::Tensor>& x) {
      return x && x->scalar_type() == at::kDouble;
    };
    const bool wide = is_double(values) || is_double(position_factor) ||
                      (bilateral && (is_double(color_factor) || is_double(guide)));
    const auto options = guide.options().dtype(wide ? at::kDouble : at::kFloat);
    const int64_t channels = bilateral ? guide.sym_size(1).guard_int(__FILE__, __LINE__) : 0;
    TORCH_CHECK_VALUE(axes + channels <= kMostDimensions, op, ": ", names.image,
                      " must have at most ", kMostDimensions - axes, " channels, got shape ",
                      image.sym_sizes());
    c10::SymDimVector plane(guide.sym_sizes());
    plane[1] = 1;
    const c10::SymInt pixels = c10::multiply_integers(plane);
    TORCH_CHECK_VALUE(!known_at_least(pixels, INT32_MAX / (axes + channels + 1) + 1), op, ": ",
                      names.image, " must have pixels x ", axes + channels + 1,
                      " below 2^31, got shape ", image.sym_sizes());

    Tensors features;
    c10::List<std::string> sources;
    const Bandwidth position{op, bilateral ? "theta_alpha" : "theta_gamma", "spatial axis",
                             position_theta, position_factor};
    const at::Tensor widths = position.expanded(axes, options);
    // The column comes first. The order matters, as the lattice is not symmetric in its features.
    for (int64_t axis = axes - 1; axis >= 0; --axis) {
      std::vector<int64_t> along(axes - axis, 1);
      along[0] = -1;
      const at::Tensor line = at::arange(c10::Scalar(plane[2 + axis]), options);
      features.push_back(
          line.div(widths.narrow(0, axis, 1)).unflatten(0, along).expand_symint(plane));
      sources.push_back(position.describe("position"));
    }
    if (bilateral) {
      if (color_theta.empty() && names.theta_beta > 0) {
        TORCH_CHECK_VALUE(guide.scalar_type() == at::kByte, op,
                          ": theta_beta is in the image's own units, so an image of ",
                          guide.scalar_type(), " needs it: pass theta_beta=", names.theta_beta,
                          " for values from 0 to 255, or theta_beta=", names.theta_beta,
                          "/255 for 0 to 1");
        color_theta = names.theta_beta;
      }
      const Bandwidth color{op, "theta_beta", "channel", color_theta, color_factor};
      std::vector<int64_t> along(axes + 1, 1);
      along[0] = channels;
      features.push_back(guide.to(options, false, false, at::MemoryFormat::Contiguous)
                             .div(color.expanded(channels, options).view(along)));
      sources.push_back(color.describe(names.image));
    }
    return build(at::cat(features, 1), false, sources);
  }
};

Tensors image_lattice(std::string_view op, const at::Tensor& values, const at::Tensor& image,
                      bool bilateral, const Theta& position, const Theta& color) {
  return call<ImageLattice>(op, values, image, bilateral, position.numbers, position.factor,
                            color.numbers, color.factor);
}

// lattice_filter, which also takes one image without a batch axis.
struct ImageFilter {
  static constexpr const char* kName = "image_filter";

  static at::Tensor compute(const at::Tensor& input, at::TensorList lattice,
                            std::string_view normalize, bool transpose) {
    if (input.dim() != 3) return filter(input, lattice, normalize, transpose);
    return filter(input.unsqueeze(0), lattice, normalize, transpose).squeeze(0);
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  define_composite<ImageLattice>(library,
                                 "(str op, Tensor values, Tensor image, bool bilateral, float[] "
                                 "position_theta, Tensor? position_factor, "
                                 "float[] color_theta, Tensor? color_factor) -> Tensor[]");
  define_composite<ImageFilter>(
      library, "(Tensor input, Tensor[] lattice, str normalize, bool transpose) -> Tensor");
}

}  // namespace lattice

at::Tensor high_dim_filter(const at::Tensor& input, const at::Tensor& rgb, bool bilateral,
                           const Theta& theta_alpha, const Theta& theta_beta,
                           const Theta& theta_gamma, bool backwards) {
  const Tensors built = lattice::image_lattice("high_dim_filter", input, rgb, bilateral,
                                               bilateral ? theta_alpha : theta_gamma, theta_beta);
  return call<lattice::ImageFilter>(input, built, "none", backwards);
}

at::Tensor bilateral_filter(const at::Tensor& input, const at::Tensor& guide,
                            const Theta& theta_alpha, const Theta& theta_beta) {
  const Tensors built =
      lattice::image_lattice("bilateral_filter", input, guide, true, theta_alpha, theta_beta);
  return call<lattice::ImageFilter>(input, built, "after", false);
}

}  // namespace torch_gradops

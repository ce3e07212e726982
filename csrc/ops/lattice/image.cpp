// Lattices whose points are an image's pixels, and the filters on them.
//
// Building and filtering are two operators, because torch.compile wants a size that depends on the
// data, here the number of vertices, to appear in the result of the operator that finds it.
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>

#include "core/lattice/jobs.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"

namespace torch_gradops {
namespace lattice {

static std::vector<Caller>& callers() {
  static std::vector<Caller> all{{"high_dim_filter", "input", "rgb"},
                                 {"bilateral_filter", "input", "guide"}};
  return all;
}

void Caller::add(const Caller& caller) { callers().push_back(caller); }

const Caller& Caller::named(std::string_view op) {
  const auto found = std::ranges::find(callers(), op, &Caller::op);
  TORCH_CHECK_VALUE(found != callers().end(),
                    "image_lattice: op must name a filter or a CRF, got \"", op, "\"");
  return *found;
}

void check_images(std::string_view op, const at::Tensor& values, const at::Tensor& image) {
  const Caller& names = Caller::named(op);
  check_real(op, names.values, values);
  check_real(op, names.image, image);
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

// The widths of `count` features: numbers, times a tensor if they are learned.
class Bandwidth {
 public:
  Bandwidth(std::string_view op, std::string_view name, std::string_view per, int64_t count,
            at::ArrayRef<double> numbers, const std::optional<at::Tensor>& factor)
      : op_(op), name_(name), factor_(factor) {
    const auto fits = [&](const c10::SymInt& given) { return given == 1 || given == count; };
    TORCH_CHECK_VALUE(fits(static_cast<int64_t>(numbers.size())) &&
                          (!factor || (factor->dim() <= 1 && fits(factor->sym_numel()))),
                      op, ": ", name, " must be one number or ", count, ", one per ", per, ", got ",
                      factor ? c10::str("shape ", factor->sym_sizes()) : c10::str(numbers));
    for (const double number : numbers) {
      const auto rounded = static_cast<float>(number);
      TORCH_CHECK_VALUE(rounded > 0 && std::isfinite(rounded), op, ": ", name,
                        " must be positive and finite, got ", number);
      numbers_.push_back(rounded);
    }
    numbers_.resize(count, numbers_.empty() ? 1 : numbers_[0]);
    if (factor) check_real(op, name, *factor);
  }

  const std::vector<double>& numbers() const { return numbers_; }

  // On the device: CUDA would turn a division by a host scalar into a multiplication, which rounds
  // differently.
  at::Tensor as_tensor(const at::TensorOptions& options) const {
    Tensors each{at::full({0}, 0, options)};
    for (const double number : numbers_) each.push_back(at::full({1}, number, options));
    if (!factor_) return at::cat(each);
    // A NaN feature is refused when the lattice is built, so this check needs no synchronisation.
    const at::Tensor widths = at::cat(each).mul(factor_->to(options));
    return widths.where(widths.gt(0).logical_and(widths.isfinite()),
                        std::numeric_limits<double>::quiet_NaN());
  }

  std::string describe(std::string_view numerator) const {
    std::string text = std::string(op_) + ": ";
    if (factor_) text.append(name_).append(" must be positive and finite, and ");
    return text.append(numerator).append(" / ").append(name_);
  }

 private:
  std::string_view op_, name_;
  std::optional<at::Tensor> factor_;
  std::vector<double> numbers_;
};

// Learned widths divide outside the kernel, so that autograd reaches them.
static at::Tensor learned_features(const at::Tensor& guide, const Bandwidth& position,
                                   const Bandwidth& color, bool float64) {
  const at::Tensor plain = image_features(guide, std::vector(position.numbers().size(), 1.0),
                                          std::vector(color.numbers().size(), 1.0), float64);
  const at::Tensor widths =
      at::cat({position.as_tensor(plain.options()).flip(0), color.as_tensor(plain.options())});
  std::vector<int64_t> along(plain.dim() - 1, 1);
  along[0] = -1;
  return plain.div(widths.view(along));
}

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

    const Bandwidth position(op, bilateral ? "theta_alpha" : "theta_gamma", "spatial axis", axes,
                             position_theta, position_factor);
    if (bilateral && color_theta.empty() && names.theta_beta > 0) {
      TORCH_CHECK_VALUE(
          guide.scalar_type() == at::kByte, op,
          ": theta_beta is in the image's own units, so any image but uint8 needs it, got ",
          guide.scalar_type(), ". Pass theta_beta=", names.theta_beta,
          " for values from 0 to 255, or theta_beta=", names.theta_beta, "/255 for 0 to 1");
      color_theta = names.theta_beta;
    }
    const Bandwidth color(op, "theta_beta", "channel", channels,
                          bilateral ? color_theta : at::ArrayRef<double>(),
                          bilateral ? color_factor : std::nullopt);
    c10::List<std::string> sources;
    sources.resize(axes, position.describe("position"));
    if (bilateral) sources.push_back(color.describe(names.image));

    const at::Tensor pixels_used = channels > 0 ? guide : guide.detach();
    const std::vector column_first(position.numbers().rbegin(), position.numbers().rend());
    return build(position_factor || (bilateral && color_factor)
                     ? learned_features(pixels_used, position, color, wide)
                     : image_features(pixels_used, column_first, color.numbers(), wide),
                 false, sources);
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

// The two CRFs that share the mean-field loop, and the loss.
#include "torch_gradops/crf.h"

#include <ATen/ops/aminmax.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>

#include "core/lattice/jobs.h"
#include "ops/crf/mean_field.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"
#include "torch_gradops/conv.h"
#include "torch_gradops/interpolate.h"

namespace torch_gradops {
namespace crf {

using lattice::check_real;
using lattice::real_type;
using lattice::result_type;

static at::Tensor batched(const at::Tensor& image) {
  return image.dim() == 3 ? image.unsqueeze(0) : image;
}

// One channel is a sigmoid's output: the second of two labels.
static bool is_binary(const at::Tensor& image) {
  return batched(image).sym_size(1).maybe_as_int() == 1;
}

// Checks the logits, and returns how many labels they have.
static c10::SymInt count_labels(std::string_view op, const at::Tensor& logits, int64_t iterations) {
  TORCH_CHECK_VALUE(iterations >= 0 && iterations <= kMostIterations, op,
                    ": num_iterations must be 0 or more, and below 2^31, got ", iterations);
  const c10::SymInt labels = logits.dim() >= 3 ? batched(logits).sym_size(1) : 0;
  TORCH_CHECK_VALUE(!known_below(labels, 1) && !known_at_least(labels, lattice::kMostLabels + 1),
                    op, ": logits must have from 1 to ", lattice::kMostLabels,
                    " labels, got shape ", logits.sym_sizes());
  return labels;
}

struct Potential {
  at::TensorList lattice;
  at::Tensor mix;
};

static at::Tensor infer(std::string_view op, const at::Tensor& logits,
                        const std::array<Potential, kLattices>& terms, std::string_view normalize,
                        int64_t iterations, bool softmax) {
  const at::ScalarType type = result_type(op, "logits", logits), real = real_type(type);
  Tensors inputs{batched(logits).to(real)}, graphs;
  for (const Potential& term : terms) {
    lattice::check_lattice(op, inputs[0], term.lattice);
    const lattice::Weights weights = lattice::normalized(term.lattice, normalize, real);
    inputs.insert(inputs.end(), {term.mix.to(inputs[0].options()), weights.splat, weights.slice});
    graphs.insert(graphs.end(), term.lattice.begin() + 1, term.lattice.end());
  }
  const at::Tensor result = mean_field({inputs, graphs, iterations, softmax})
                                .to(type, false, false, inputs[0].suggest_memory_format());
  return logits.dim() == 3 ? result.squeeze(0) : result;
}

struct DenseCrf {
  static constexpr const char* kName = "dense_crf";

  static at::Tensor compute(const at::Tensor& logits, at::TensorList spatial,
                            at::TensorList bilateral, const at::Tensor& spatial_weight,
                            const at::Tensor& bilateral_weight, int64_t iterations) {
    const c10::SymInt labels = count_labels(kName, logits, iterations);
    if (is_binary(logits)) {
      const int64_t axis = logits.dim() > 3;
      const auto for_both = [](const at::Tensor& weight) {
        return weight.sym_numel() == 1 && weight.dim() <= 2 ? weight.reshape({}) : weight;
      };
      return compute(at::cat({at::zeros_like(logits), logits}, axis), spatial, bilateral,
                     for_both(spatial_weight), for_both(bilateral_weight), iterations)
          .narrow(axis, 1, 1)
          .clone();
    }
    const auto mix = [&](std::string_view name, const at::Tensor& weight) {
      check_real(kName, name, weight);
      TORCH_CHECK_VALUE(
          weight.dim() <= 2 &&
              std::ranges::all_of(weight.sym_sizes(), [&](const auto& n) { return n == labels; }),
          kName, ": ", name, " must be a number, [", labels, "] or [", labels, ", ", labels,
          "], got shape ", weight.sym_sizes());
      return weight.dim() == 0 ? weight.expand_symint({labels}) : weight;
    };
    return infer(kName, logits,
                 {{{spatial, mix("spatial_weight", spatial_weight)},
                   {bilateral, mix("bilateral_weight", bilateral_weight)}}},
                 "symmetric", iterations, true);
  }
};

// Of two float64 matrices, which are out of reach of autocast and TF32. BLAS's last bit depends on
// the number of threads, and that of our pointwise convolution does not.
static at::Tensor product(const at::Tensor& left, const at::Tensor& right) {
  const c10::SymInt side = left.sym_size(0);
  return torch_gradops::conv2d(right.reshape_symint({1, side, 1, side}),
                               left.reshape_symint({side, side, 1, 1}))
      .view_symint({side, side});
}

struct CrfRnn {
  static constexpr const char* kName = "crf_rnn";

  static at::Tensor compute(const at::Tensor& logits, at::TensorList spatial,
                            at::TensorList bilateral, const at::Tensor& spatial_weights,
                            const at::Tensor& bilateral_weights, const at::Tensor& compatibility,
                            int64_t iterations) {
    constexpr std::string_view kOp = "CrfRnn";
    const c10::SymInt labels = count_labels(kOp, logits, iterations);
    TORCH_CHECK_VALUE(!is_binary(logits), kOp,
                      ": logits must have 2 or more labels, so give a sigmoid's logit z as the two "
                      "channels (0, z), got shape ",
                      logits.sym_sizes());
    const auto checked = [&](const at::Tensor& matrix) {
      check_real(kOp, "a parameter", matrix);
      TORCH_CHECK_VALUE(
          matrix.dim() == 2 && matrix.sym_size(0) == labels && matrix.sym_size(1) == labels, kOp,
          ": logits must have num_classes labels, to match parameters of shape ",
          matrix.sym_sizes(), ", got shape ", logits.sym_sizes());
      TORCH_CHECK_VALUE(matrix.device() == logits.device(), kOp,
                        ": logits must be on the parameters' device, ", matrix.device(), ", got ",
                        logits.device());
      return matrix.to(at::kDouble);
    };
    const at::Tensor outer = checked(compatibility);
    return infer(kOp, logits,
                 {{{spatial, product(outer, checked(spatial_weights))},
                   {bilateral, product(outer, checked(bilateral_weights))}}},
                 "after", iterations, false);
  }
};

// Throws `message` if a value lies outside [low, high]. It returns a factor for the caller to use,
// since a compiler drops an operator without effect: one, or NaN if a value is.
struct RequireRange {
  static constexpr const char* kName = "_require_range";

  static at::Tensor compute(const at::Tensor& values, double low, double high,
                            std::string_view message) {
    if (!values.is_meta() && values.numel() > 0) {
      const auto [least, most] = at::aminmax(values);
      const auto from = least.item<double>(), to = most.item<double>();
      if (std::isnan(to)) return values.new_full({}, to, at::kFloat);
      TORCH_CHECK_VALUE(from >= low && to <= high, message, ", got values from ", from, " to ", to);
    }
    return values.new_ones({}, at::kFloat);
  }
};

// Checks the loss's arguments. Returns the masked probabilities and the image, both resized.
struct LossInputs {
  static constexpr const char* kName = "dense_crf_loss_inputs";

  static std::tuple<at::Tensor, at::Tensor> compute(const at::Tensor& probabilities,
                                                    const at::Tensor& image,
                                                    const std::optional<at::Tensor>& mask,
                                                    double scale_factor) {
    constexpr std::string_view kOp = "DenseCrfLoss";
    lattice::check_images(kOp, probabilities, image);
    TORCH_CHECK_VALUE(scale_factor > 0 && std::isfinite(scale_factor), kOp,
                      ": scale_factor must be positive and finite, got ", scale_factor);
    const at::Tensor given = batched(probabilities).to(real_type(probabilities.scalar_type()));
    // A resize can leave a probability one step of bfloat16 past 1, or a few if it works in that.
    const double slack = probabilities.scalar_type() == at::kBFloat16 ? 0x1p-5 : 0x1p-7;
    at::Tensor factor =
        call<RequireRange>(given.detach(), -slack, 1 + slack,
                           "DenseCrfLoss: probabilities, the first argument, must be from 0 to 1");
    const auto resized = [&](const at::Tensor& tensor, std::string_view mode) {
      if (scale_factor == 1) return tensor;
      return interpolate(tensor, std::nullopt, std::vector(tensor.dim() - 2, scale_factor), mode);
    };
    if (mask) {
      check_real(kOp, "mask", *mask);
      c10::SymDimVector shape(probabilities.sym_sizes());
      const int64_t channel_axis = probabilities.dim() > 3;
      shape[channel_axis] = 1;
      const at::Tensor full =
          mask->dim() + 1 == probabilities.dim() ? mask->unsqueeze(channel_axis) : *mask;
      TORCH_CHECK_VALUE(full.sym_sizes().equals(shape) && full.device() == given.device(), kOp,
                        ": mask must have shape ", c10::SymIntArrayRef(shape),
                        ", with or without its channel axis, on ", given.device(), ", got ",
                        mask->sym_sizes(), " on ", mask->device());
      factor = resized(batched(full).to(given.scalar_type()), "nearest").mul(factor);
    }
    at::Tensor labels = resized(given, given.dim() == 4 ? "bilinear" : "trilinear");
    if (is_binary(labels)) labels = at::cat({labels.neg().add(1), labels}, 1);
    return {labels.mul(factor), resized(batched(image), "nearest")};
  }
};

struct Loss {
  static constexpr const char* kName = "dense_crf_loss";

  static at::Tensor compute(const at::Tensor& probabilities, at::TensorList bilateral) {
    at::Tensor sums = probabilities.mul(lattice::filter(probabilities, bilateral, "none", false));
    // One axis at a time, since ATen splits a sum of everything by the number of threads.
    while (sums.dim() > 1) sums = sums.sum(-1);
    return sums.div(c10::Scalar(probabilities.sym_size(0))).sum().neg();
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  // Each theta_beta is the one that the method was published with.
  lattice::Caller::add({"dense_crf", "logits", "image", 13});
  lattice::Caller::add({"CrfRnn", "logits", "image", 3});
  lattice::Caller::add({"DenseCrfLoss", "probabilities", "image", 15});
  const std::string first = "(Tensor logits, Tensor[] spatial, Tensor[] bilateral, ";
  define_composite<DenseCrf>(
      library,
      first + "Tensor spatial_weight, Tensor bilateral_weight, int num_iterations) -> Tensor");
  define_composite<CrfRnn>(library,
                           first +
                               "Tensor spatial_ker_weights, Tensor bilateral_ker_weights, Tensor "
                               "compatibility_matrix, int num_iterations) -> Tensor");
  define_kernels<RequireRange>(library,
                               "(Tensor values, float low, float high, str message) -> Tensor",
                               {at::Tag::cudagraph_unsafe});
  define_composite<LossInputs>(
      library,
      "(Tensor probabilities, Tensor image, Tensor? mask, float scale_factor) -> (Tensor, Tensor)");
  define_composite<Loss>(library, "(Tensor probabilities, Tensor[] bilateral) -> Tensor");
}

}  // namespace crf

at::Tensor dense_crf(const at::Tensor& logits, const at::Tensor& image, int64_t num_iterations,
                     const Theta& theta_alpha, const Theta& theta_beta, const Theta& theta_gamma,
                     const LabelWeight& spatial_weight, const LabelWeight& bilateral_weight) {
  const auto tensor = [&](const LabelWeight& weight) {
    const double* number = std::get_if<double>(&weight);
    return number ? at::scalar_tensor(*number, logits.options().dtype(at::kDouble))
                  : std::get<at::Tensor>(weight);
  };
  return call<crf::DenseCrf>(
      logits, lattice::image_lattice("dense_crf", logits, image, false, theta_gamma),
      lattice::image_lattice("dense_crf", logits, image, true, theta_alpha, theta_beta),
      tensor(spatial_weight), tensor(bilateral_weight), num_iterations);
}

at::Tensor crf_rnn(const at::Tensor& logits, const at::Tensor& image,
                   const at::Tensor& spatial_ker_weights, const at::Tensor& bilateral_ker_weights,
                   const at::Tensor& compatibility_matrix, int64_t num_iterations,
                   const Theta& theta_alpha, const Theta& theta_beta, const Theta& theta_gamma) {
  return call<crf::CrfRnn>(
      logits, lattice::image_lattice("CrfRnn", logits, image, false, theta_gamma),
      lattice::image_lattice("CrfRnn", logits, image, true, theta_alpha, theta_beta),
      spatial_ker_weights, bilateral_ker_weights, compatibility_matrix, num_iterations);
}

at::Tensor dense_crf_loss(const at::Tensor& probabilities, const at::Tensor& image,
                          const std::optional<at::Tensor>& mask, const Theta& theta_alpha,
                          const Theta& theta_beta, double scale_factor) {
  const auto [masked, guide] = call<crf::LossInputs>(probabilities, image, mask, scale_factor);
  Theta scaled = theta_alpha;
  for (double& number : scaled.numbers) number *= scale_factor;
  return call<crf::Loss>(
      masked, lattice::image_lattice("DenseCrfLoss", masked, guide, true, scaled, theta_beta));
}

}  // namespace torch_gradops

// Fully connected CRFs, by mean-field inference on the lattice. All of it is differentiable.
//
// Logits and images are [C, H, W], [N, C, H, W] or [N, C, D, H, W]. theta_beta is in the image's
// own units, so it may be left out only for a uint8 image. A logit of minus infinity rules its
// label out. A pixel with a logit of NaN or plus infinity gives NaN, and affects no other.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <variant>

#include "torch_gradops/export.h"
#include "torch_gradops/lattice.h"

namespace torch_gradops {

// A number, [C] or [C, C]. Positive attracts.
using LabelWeight = std::variant<double, at::Tensor>;

// pydensecrf's inference. Returns probabilities. One channel is a sigmoid's logit.
TORCH_GRADOPS_API at::Tensor dense_crf(const at::Tensor& logits, const at::Tensor& image,
                                       int64_t num_iterations = 5, const Theta& theta_alpha = 80.0,
                                       const Theta& theta_beta = {}, const Theta& theta_gamma = 3.0,
                                       const LabelWeight& spatial_weight = 3.0,
                                       const LabelWeight& bilateral_weight = 10.0);

// The CRF-RNN layer, given its three [C, C] parameters, with C of 2 or more. Returns logits.
TORCH_GRADOPS_API at::Tensor crf_rnn(const at::Tensor& logits, const at::Tensor& image,
                                     const at::Tensor& spatial_ker_weights,
                                     const at::Tensor& bilateral_ker_weights,
                                     const at::Tensor& compatibility_matrix,
                                     int64_t num_iterations = 5, const Theta& theta_alpha = 160.0,
                                     const Theta& theta_beta = {}, const Theta& theta_gamma = 3.0);

// The dense-CRF loss of Tang et al.: -sum(p * bilateral(p)) / N, with p the masked probabilities.
// `mask` has no channel axis, or one of size 1. All three are first resized by `scale_factor`.
// One channel is a sigmoid's probability.
TORCH_GRADOPS_API at::Tensor dense_crf_loss(const at::Tensor& probabilities,
                                            const at::Tensor& image,
                                            const std::optional<at::Tensor>& mask = std::nullopt,
                                            const Theta& theta_alpha = 100.0,
                                            const Theta& theta_beta = {},
                                            double scale_factor = 1.0);

// Log-probabilities that give each pixel's label `confidence` and share the rest evenly. Pixels at
// `ignore_index` favour no label. labels: [H, W], [N, H, W] or [N, D, H, W].
TORCH_GRADOPS_API at::Tensor logits_from_labels(const at::Tensor& labels, int64_t num_classes,
                                                double confidence,
                                                std::optional<int64_t> ignore_index = std::nullopt);

}  // namespace torch_gradops

// Gaussian filtering in any number of dimensions, on a permutohedral lattice.
//
// The filter approximates out[i] = sum over j of exp(-|f[i] - f[j]|^2 / 2) * values[j], up to a
// scale. It is differentiable in the values, the features, the guide and tensor thetas.
#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "torch_gradops/export.h"

namespace torch_gradops {

struct Lattice {
  at::Tensor weights;    // [N, D + 1, *points]: of each point's corners; carries the gradient
  at::Tensor vertices;   // [N, D + 1, *points], int32: each corner's vertex
  at::Tensor neighbors;  // [D + 1, M, 2], int32: the vertices one step either way, or -1
  at::Tensor order;      // int32: the places in `vertices`, sorted by vertex
  at::Tensor starts;     // [M + 1], int32: where each vertex begins in `order`
};

// A bandwidth: one number, or one per axis or channel. A tensor can be learned.
struct Theta {
  Theta() = default;  // the function's default
  Theta(double number) : numbers{number} {}
  Theta(std::initializer_list<double> each) : numbers(each) {}
  Theta(at::Tensor tensor) : numbers{1.0}, factor(std::move(tensor)) {}

  std::vector<double> numbers;
  std::optional<at::Tensor> factor;  // multiplies them
};

// features: [N, D, *points], with D from 1 to 32, finite and at most 2^20 in magnitude.
TORCH_GRADOPS_API Lattice build_lattice(const at::Tensor& features);

// values: [N, C, *points]. `normalize` divides by the filtered ones "after" or "before" the filter,
// by their root on both sides ("symmetric"), or not at all ("none"). `transpose` gives the adjoint.
TORCH_GRADOPS_API at::Tensor lattice_filter(const at::Tensor& values, const Lattice& lattice,
                                            std::string_view normalize = "none",
                                            bool transpose = false);

// CRF-RNN's op. input and rgb: [C, H, W], [N, C, H, W] or [N, C, D, H, W]. The features are
// position / theta_alpha and rgb / theta_beta if `bilateral`, else position / theta_gamma.
TORCH_GRADOPS_API at::Tensor high_dim_filter(const at::Tensor& input, const at::Tensor& rgb,
                                             bool bilateral, const Theta& theta_alpha = 1.0,
                                             const Theta& theta_beta = 1.0,
                                             const Theta& theta_gamma = 1.0,
                                             bool backwards = false);

// The bilateral high_dim_filter, normalised so that it keeps a constant image.
TORCH_GRADOPS_API at::Tensor bilateral_filter(const at::Tensor& input, const at::Tensor& guide,
                                              const Theta& theta_alpha, const Theta& theta_beta);

}  // namespace torch_gradops

// torch.nn.functional.interpolate, with a repeatable gradient that is the forward's true adjoint.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

#include "torch_gradops/export.h"

namespace torch_gradops {

// input: [N, C, *sides] with one to three sides. Give either `size` or `scale_factor`, with one
// entry per side. Modes: "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic",
// "area" and "lanczos". The nearest modes take any type, and the others give float32 for integers.
TORCH_GRADOPS_API at::Tensor interpolate(
    const at::Tensor& input, at::OptionalIntArrayRef size,
    std::optional<at::ArrayRef<double>> scale_factor = std::nullopt,
    std::string_view mode = "nearest", std::optional<bool> align_corners = std::nullopt,
    std::optional<bool> recompute_scale_factor = std::nullopt, bool antialias = false);

// The adjoint, given the input's sides. `scale_factor` is empty if the size was given or
// recomputed. `grad` has the input's layout, which decides the pixels of the nearest modes.
TORCH_GRADOPS_API at::Tensor interpolate_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                                              at::ArrayRef<double> scale_factor = {},
                                              std::string_view mode = "nearest",
                                              bool align_corners = false, bool antialias = false);

}  // namespace torch_gradops

// PyTorch's resize modes, and the pixels and weights that its kernels give them.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "ops/resize/resample.h"

namespace torch_gradops::resizing {

inline constexpr std::string_view kInterpolate = "interpolate";

// A mode of F.interpolate.
struct Mode {
  std::string_view name;
  int64_t axes;  // 0 for any
  Filter filter;
  std::optional<Filter> antialiased;
  std::string_view aten;  // the stem of the ATen operator that PyTorch calls

  static std::span<const Mode> all();

  // Throws as PyTorch does unless the mode exists, and takes these options.
  static const Mode& named(std::string_view name, int64_t axes, bool antialias);

  bool takes(int64_t given_axes, bool antialias) const;
  bool has_corners() const { return filter != Filter::kNearest && filter != Filter::kBins; }

  // The ATen operator's name, without "aten::".
  std::string aten_op(int64_t given_axes, bool antialias) const;

  // The layout of that operator's result, or of its backward's, given its first argument.
  at::MemoryFormat aten_layout(const at::Tensor& given, bool backward) const;
};

// A resize, or its adjoint, as the kernel that PyTorch would run makes it.
struct TorchResize {
  std::string_view op;  // for messages
  const Mode& mode;
  bool adjoint;
  at::ArrayRef<double> factors{};  // empty where the sizes alone decide
  bool align_corners = false;
  bool antialias = false;
  // These two choose between the CPU's nearest kernels: one copies whole pixels, and is for small
  // images and for many interleaved channels. The other is its general one.
  bool interleaved = false;  // of the forward call's input
  bool always_by_pixel = false;

  at::Tensor operator()(const at::Tensor& input, c10::SymIntArrayRef size) const;
};

// Whether an image is dense with its channels innermost. This adds no guard on symbolic sizes.
bool is_interleaved(const at::Tensor& image);

}  // namespace torch_gradops::resizing

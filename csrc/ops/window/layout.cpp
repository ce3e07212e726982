#include "ops/window/layout.h"

#include <algorithm>

#include "ops/framework/internals.h"

namespace torch_gradops::window {

Axes axes_of(DataFormat format) {
  Axes axes{0, format.channels};
  for (int side = 0; side < format.rank; ++side) axes.push_back(format.first_side + side);
  return axes;
}

at::Tensor to_planar_axes(const at::Tensor& tensor, at::IntArrayRef axes) {
  return std::ranges::is_sorted(axes) ? tensor : tensor.permute(axes);
}

at::Tensor from_planar_axes(const at::Tensor& tensor, at::IntArrayRef axes) {
  if (std::ranges::is_sorted(axes)) return tensor;
  std::array<int64_t, 5> inverse{};
  for (int64_t i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
  return tensor.permute({inverse.data(), axes.size()});
}

PerSide per_side(const Geometry& geometry, int rank, int Axis::* field) {
  PerSide values;
  for (int side = 0; side < rank; ++side) values.push_back(geometry.axis(side, rank).*field);
  return values;
}

at::DimVector planar_shape(int64_t batch, int64_t channels, at::IntArrayRef sides) {
  at::DimVector shape{batch, channels};
  shape.append(sides.begin(), sides.end());
  return shape;
}

at::Tensor reframe(const at::Tensor& image, const PerSide& before, const PerSide& sides,
                   at::MemoryFormat layout) {
  if (before == PerSide(sides.size(), 0) && image.sizes().slice(2) == at::IntArrayRef(sides))
    return image.contiguous(layout);
  const at::DimVector shape = planar_shape(image.size(0), image.size(1), sides);
  const at::Tensor result =
      new_result(image, c10::fromIntArrayRefSlow(shape), image.scalar_type(), layout);
  at::Tensor from = image, to = result;
  for (int64_t side = 0; side < std::ssize(sides); ++side) {
    const int64_t dim = 2 + side, begin = std::clamp<int64_t>(before[side], 0, sides[side]);
    const int64_t end = std::clamp<int64_t>(before[side] + image.size(dim), begin, sides[side]);
    if (begin > 0) to.slice(dim, 0, begin).zero_();
    if (end < sides[side]) to.slice(dim, end).zero_();
    to = to.slice(dim, begin, end);
    from = from.slice(dim, begin - before[side], end - before[side]);
  }
  to.copy_(from);
  return result;
}

at::Tensor with_exact_strides(const at::Tensor& tensor, at::MemoryFormat format) {
  at::Tensor dense = tensor.contiguous(format);
  internals::restride(dense, format);
  return dense;
}

}  // namespace torch_gradops::window

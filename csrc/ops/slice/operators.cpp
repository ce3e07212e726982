// The operators for StridedSlice and its gradient, which are each other's backward.
#include "torch_gradops/slice.h"

#include <numeric>

#include "core/slice/jobs.h"
#include "ops/framework/device.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/slice/spec.h"

namespace torch_gradops {
namespace slice {

using Vector = c10::SymIntArrayRef;

// Fills `output` from `input`. axis_of(dim, offset) describes an output axis in elements, and adds
// to the offset of the first element read.
template <typename AxisOf>
static void place(std::string_view op, const at::Tensor& input, const at::Tensor& output,
                  const AxisOf& axis_of) {
  const auto bytes = static_cast<int>(input.element_size());
  at::DimVector order(output.dim());
  std::iota(order.begin(), order.end(), 0);
  if (!output.is_contiguous()) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Place job{nullptr, output.mutable_data_ptr(), bytes};
  int64_t offset = 0;
  for (const int64_t dim : order) {
    Axis axis = axis_of(dim, offset);
    axis.stride *= bytes;
    TORCH_CHECK_VALUE(job.append(axis), op, ": at most ", kMostAxes,
                      " axes may be longer than 1, got shape ", output.sizes());
  }
  if (job.rank == 0) job.axes[job.rank++] = {1, 0, 1, 1, bytes};
  job.input = static_cast<const char*>(input.const_data_ptr()) + offset * bytes;
  launch(input.device(), job);
}

static at::MemoryFormat kept_format(const Canonical& slice, const at::Tensor& tensor) {
  return slice.keeps_axes() ? tensor.suggest_memory_format() : at::MemoryFormat::Contiguous;
}

// A slice that takes everything, in order, is only a copy, and its backward needs none.
static bool is_copy(Vector whole, Vector part, Vector strides, int64_t axis_masks) {
  const auto known_same = [](const c10::SymInt& a, const c10::SymInt& b) {
    return a.maybe_as_int() && a.maybe_as_int() == b.maybe_as_int();
  };
  return axis_masks == 0 && std::ranges::equal(whole, part, known_same) &&
         std::ranges::all_of(strides, [](const auto& step) { return known_at_least(step, 1); });
}

struct Forward : Linear<Forward> {
  static constexpr const char* kName = "strided_slice";

  static at::Tensor compute(const at::Tensor& input, Vector begin, Vector end, Vector strides,
                            int64_t begin_mask, int64_t end_mask, int64_t ellipsis_mask,
                            int64_t new_axis_mask, int64_t shrink_axis_mask) {
    const Canonical slice =
        canonicalize(kName, input.sym_sizes(), begin, end, strides,
                     {begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask});
    at::Tensor result =
        new_result(input, slice.shape, input.scalar_type(), kept_format(slice, input));
    if (input.is_meta() || result.numel() == 0) return result;
    // Added and dropped axes change no order, so the result can be seen with the input's axes.
    at::DimVector counts;
    for (const Range& range : slice.ranges) counts.push_back(range.count.expect_int());
    place(kName, input, slice.keeps_axes() ? result : result.view(counts),
          [&](int64_t dim, int64_t& offset) {
            const Range& range = slice.ranges[dim];
            offset += range.start.expect_int() * input.stride(dim);
            return Axis{counts[dim], 0, 1, counts[dim],
                        counts[dim] > 1 ? range.step.expect_int() * input.stride(dim) : 0};
          });
    return result;
  }

  template <typename... Masks>
  static auto save(Wanted, const at::Tensor& input, Vector begin, Vector end, Vector strides,
                   Masks... masks) {
    return std::tuple(
        input.sym_sizes().vec(), begin.vec(), end.vec(), strides.vec(),
        std::vector<int64_t>{masks..., static_cast<int64_t>(input.suggest_memory_format())});
  }

  static Tensors backward(const at::Tensor& grad, Wanted, Vector shape, Vector begin, Vector end,
                          Vector strides, at::IntArrayRef options);
};

struct Gradient : Linear<Gradient> {
  static constexpr const char* kName = "strided_slice_grad";

  static at::Tensor compute(const at::Tensor& dy, Vector shape, Vector begin, Vector end,
                            Vector strides, int64_t begin_mask, int64_t end_mask,
                            int64_t ellipsis_mask, int64_t new_axis_mask, int64_t shrink_axis_mask,
                            std::optional<at::MemoryFormat> memory_format) {
    TORCH_CHECK_VALUE(
        std::ranges::none_of(shape, [](const auto& size) { return known_below(size, 0); }), kName,
        ": shape must have no negative size, got ", shape);
    check_elements(kName, "the result", shape);
    const Canonical slice =
        canonicalize(kName, shape, begin, end, strides,
                     {begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask});
    const auto may_equal = [](const c10::SymInt& a, const c10::SymInt& b) {
      return !a.maybe_as_int() || !b.maybe_as_int() || a == b;
    };
    TORCH_CHECK_VALUE(std::ranges::equal(dy.sym_sizes(), slice.shape, may_equal), kName,
                      ": dy must have the slice's shape ", Vector(slice.shape), ", got ",
                      dy.sym_sizes());
    at::Tensor result = new_result(dy, shape, dy.scalar_type(),
                                   memory_format ? *memory_format : kept_format(slice, dy));
    if (dy.is_meta()) return result;
    if (dy.numel() == 0) return result.zero_();
    place(kName, dy, result, [&](int64_t dim, int64_t& offset) {
      const Range& range = slice.ranges[dim];
      const int64_t start = range.start.expect_int(), step = range.step.expect_int(),
                    count = range.count.expect_int();
      const int64_t stride = range.result_axis < 0 ? 0 : dy.stride(range.result_axis);
      if (step > 0) return Axis{result.size(dim), start, step, count, stride};
      offset += (count - 1) * stride;
      return Axis{result.size(dim), start + (count - 1) * step, -step, count, -stride};
    });
    return result;
  }

  static auto save(Wanted, const at::Tensor& dy, Vector shape, Vector begin, Vector end,
                   Vector strides, int64_t begin_mask, int64_t end_mask, int64_t ellipsis_mask,
                   int64_t new_axis_mask, int64_t shrink_axis_mask,
                   std::optional<at::MemoryFormat>) {
    return std::tuple(
        begin.vec(), end.vec(), strides.vec(),
        std::vector{begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask},
        is_copy(shape, dy.sym_sizes(), strides, new_axis_mask | shrink_axis_mask));
  }

  static Tensors backward(const at::Tensor& grad, Wanted, Vector begin, Vector end, Vector strides,
                          at::IntArrayRef masks, bool copies) {
    if (copies) return {grad.contiguous(grad.suggest_memory_format())};
    return {
        call<Forward>(grad, begin, end, strides, masks[0], masks[1], masks[2], masks[3], masks[4])};
  }
};

// The gradient takes the input's layout, whatever the upstream's, since the layer before wants
// that.
Tensors Forward::backward(const at::Tensor& grad, Wanted, Vector shape, Vector begin, Vector end,
                          Vector strides, at::IntArrayRef options) {
  const auto format = static_cast<at::MemoryFormat>(options[5]);
  if (is_copy(shape, grad.sym_sizes(), strides, options[3] | options[4]))
    return {grad.contiguous(format)};
  return {call<Gradient>(grad, shape, begin, end, strides, options[0], options[1], options[2],
                         options[3], options[4], format)};
}

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  const std::string entries =
      "SymInt[] begin, SymInt[] end, SymInt[] strides, int begin_mask=0, int end_mask=0, "
      "int ellipsis_mask=0, int new_axis_mask=0, int shrink_axis_mask=0";
  define<Forward>(library, "(Tensor input, " + entries + ") -> Tensor");
  define<Gradient>(library, "(Tensor dy, SymInt[] shape, " + entries +
                                ", MemoryFormat? memory_format=None) -> Tensor");
}

// A list of SymInt cannot borrow integers below -2^62, which mean the same as that.
static Saved::Sizes symbolic(at::OptionalIntArrayRef values, size_t count = 0) {
  if (!values) return Saved::Sizes(count, 1);
  return c10::fmap(*values,
                   [](int64_t value) { return c10::SymInt(std::max(value, -(int64_t{1} << 62))); });
}

}  // namespace slice

at::Tensor strided_slice(const at::Tensor& input, at::IntArrayRef begin, at::IntArrayRef end,
                         at::OptionalIntArrayRef strides, const SliceMasks& masks) {
  return call<slice::Forward>(input, slice::symbolic(begin), slice::symbolic(end),
                              slice::symbolic(strides, begin.size()), masks.begin, masks.end,
                              masks.ellipsis, masks.new_axis, masks.shrink_axis);
}

at::Tensor strided_slice_grad(at::IntArrayRef shape, at::IntArrayRef begin, at::IntArrayRef end,
                              at::OptionalIntArrayRef strides, const at::Tensor& dy,
                              const SliceMasks& masks) {
  return call<slice::Gradient>(dy, slice::symbolic(shape), slice::symbolic(begin),
                               slice::symbolic(end), slice::symbolic(strides, begin.size()),
                               masks.begin, masks.end, masks.ellipsis, masks.new_axis,
                               masks.shrink_axis, std::nullopt);
}

}  // namespace torch_gradops

#include "ops/slice/spec.h"

#include <bit>

#include "ops/framework/tensors.h"

namespace torch_gradops::slice {
namespace {

using c10::SymInt;

constexpr size_t kMostEntries = 62;

// 1 if the value is negative, else 0.
SymInt is_negative(const SymInt& value) {
  if (const auto known = value.maybe_as_int()) return *known < 0;
  return (-value).max(0).min(1);
}

// Python's rule: a negative bound counts from the end, and then stops just outside the axis.
SymInt clamped(const SymInt& bound, const SymInt& size, const SymInt& backwards) {
  const SymInt index = bound + size * is_negative(bound);
  return index.max(-backwards).min(size - backwards);
}

Range range_of(const SymInt& size, const SymInt* begin, const SymInt* end, const SymInt& step) {
  if (!begin && !end && step.maybe_as_int() == 1) return {0, 1, size, -1};  // the commonest
  const SymInt backwards = is_negative(step), forwards = 1 - backwards, sign = forwards - backwards;
  const SymInt first = begin ? clamped(*begin, size, backwards) : backwards * (size - 1);
  const SymInt last = end ? clamped(*end, size, backwards) : forwards * size - backwards;
  const SymInt length = begin || end ? ((last - first) * sign).max(0) : size;
  // No step needs to be longer than this, which keeps the sum below from overflowing.
  const SymInt stride = (step.max(-(int64_t{1} << 61)).min(int64_t{1} << 61) * sign).max(1);
  return {first, stride * sign, (length + stride - 1) / stride, -1};
}

}  // namespace

bool Canonical::keeps_axes() const {
  return shape.size() == ranges.size() &&
         std::ranges::none_of(ranges, [](const Range& range) { return range.result_axis < 0; });
}

Canonical canonicalize(std::string_view op, c10::SymIntArrayRef shape, c10::SymIntArrayRef begin,
                       c10::SymIntArrayRef end, c10::SymIntArrayRef strides,
                       const SliceMasks& masks) {
  const size_t entries = begin.size();
  TORCH_CHECK_VALUE(end.size() == entries && strides.size() == entries && entries <= kMostEntries,
                    op, ": begin, end and strides must have one length, at most ", kMostEntries,
                    ", got ", begin, ", ", end, " and ", strides);
  const auto ellipses = static_cast<uint64_t>(masks.ellipsis);
  TORCH_CHECK_VALUE(std::popcount(ellipses) <= 1, op,
                    ": ellipsis_mask may mark one entry, got entries ", std::countr_zero(ellipses),
                    " and ", std::countr_zero(ellipses & (ellipses - 1)));
  const uint64_t indexing = ((uint64_t{1} << entries) - 1) & ~(ellipses | masks.new_axis);
  const size_t indexed = std::popcount(indexing);
  TORCH_CHECK_INDEX(indexed <= shape.size(), op, ": begin may index at most the ", shape.size(),
                    " axes of shape ", shape, ", got ", indexed, " ranges and indices");

  Canonical result;
  const auto keep = [&](Range range) {
    range.result_axis = static_cast<int>(result.shape.size());
    result.shape.push_back(range.count);
    result.ranges.push_back(std::move(range));
  };
  const auto keep_whole = [&](size_t count) {
    for (; count > 0; --count) keep({0, 1, shape[result.ranges.size()], -1});
  };
  for (size_t entry = 0; entry < entries; ++entry) {
    const auto marked = [&](int64_t mask) { return (mask >> entry & 1) != 0; };
    if (marked(masks.ellipsis)) {
      keep_whole(shape.size() - indexed);
    } else if (marked(masks.new_axis)) {
      result.shape.emplace_back(1);
    } else if (const SymInt& size = shape[result.ranges.size()]; marked(masks.shrink_axis)) {
      TORCH_CHECK_VALUE(!known_below(strides[entry], 1), op, ": strides[", entry,
                        "] must be positive for a single index, got ", strides[entry]);
      const SymInt index = begin[entry] + size * is_negative(begin[entry]);
      TORCH_CHECK_INDEX(!known_below(index, 0) && !known_below(size - index, 1), op, ": begin[",
                        entry, "] must be an index into axis ", result.ranges.size(), " of size ",
                        size, ", got ", begin[entry]);
      result.ranges.push_back({index, 1, 1, -1});
    } else {
      TORCH_CHECK_VALUE(strides[entry].maybe_as_int() != 0, op, ": strides[", entry,
                        "] must not be zero, got ", strides);
      keep(range_of(size, marked(masks.begin) ? nullptr : &begin[entry],
                    marked(masks.end) ? nullptr : &end[entry], strides[entry]));
    }
  }
  keep_whole(shape.size() - result.ranges.size());
  return result;
}

}  // namespace torch_gradops::slice

#include "ops/window/sliding.h"

#include <algorithm>
#include <cctype>

namespace torch_gradops::conv {
namespace {

constexpr std::array kPaddingNames{"VALID", "SAME", "EXPLICIT"};
constexpr std::array kSideNames{"height", "width"};

Padding parse_padding(std::string_view op, std::string_view name) {
  const auto found = std::ranges::find_if(
      kPaddingNames, [&](std::string_view known) { return spells(name, known); });
  TORCH_CHECK_VALUE(found != kPaddingNames.end(), op,
                    ": padding must be \"SAME\", \"VALID\" or \"EXPLICIT\", got \"", name, "\"");
  return static_cast<Padding>(found - kPaddingNames.begin());
}

void read_explicit_paddings(std::string_view op, at::IntArrayRef amounts, Sliding& sliding) {
  if (sliding.padding != Padding::kExplicit) {
    TORCH_CHECK_VALUE(amounts.empty(), op, ": explicit_paddings needs padding=\"EXPLICIT\", got ",
                      amounts, " with \"", sliding.padding_name(), "\"");
    return;
  }
  const auto is_amount = [](int64_t amount) { return amount >= 0 && amount < kSideLimit; };
  TORCH_CHECK_VALUE(amounts.size() == 8 && std::ranges::all_of(amounts, is_amount), op,
                    ": explicit_paddings must be eight numbers from 0 to ", kSideLimit - 1,
                    ", before and after each axis of ", sliding.format_name(), ", got ", amounts);
  const int channels = 2 * sliding.format.channels, height = 2 * sliding.format.height;
  TORCH_CHECK_VALUE((amounts[0] | amounts[1] | amounts[channels] | amounts[channels + 1]) == 0, op,
                    ": explicit_paddings must be 0 on the batch and channel axes of ",
                    sliding.format_name(), ", got ", amounts);
  sliding.before = {amounts[height], amounts[height + 2]};
  sliding.after = {amounts[height + 1], amounts[height + 3]};
}

}  // namespace

bool spells(std::string_view name, std::string_view capitals) {
  return std::ranges::equal(name, capitals, {}, [](unsigned char c) { return std::toupper(c); });
}

bool may_equal(c10::SymIntArrayRef one, c10::SymIntArrayRef other) {
  return std::ranges::equal(one, other, [](const c10::SymInt& a, const c10::SymInt& b) {
    return !a.maybe_as_int() || !b.maybe_as_int() || a == b;
  });
}

Pair parse_pair(std::string_view op, std::string_view name, at::IntArrayRef values,
                DataFormat format) {
  const size_t count = values.size();
  const auto is_step = [](int64_t value) { return value >= 1 && value < kStepLimit; };
  TORCH_CHECK_VALUE(
      (count == 1 || count == 2 || count == 4) && std::ranges::all_of(values, is_step), op, ": ",
      name, " must be one, two or four numbers from 1 to ", kStepLimit - 1, ", got ", values);
  if (count < 4) return {values.front(), values.back()};
  TORCH_CHECK_VALUE(values[0] == 1 && values[format.channels] == 1, op, ": ", name,
                    " must be 1 on the batch and channel axes of ",
                    format.channels_first() ? "NCHW" : "NHWC", ", got ", values);
  return {values[format.height], values[format.width()]};
}

Sliding Sliding::parse(std::string_view op, at::IntArrayRef strides, std::string_view padding,
                       at::IntArrayRef explicit_paddings, at::IntArrayRef dilations,
                       std::string_view data_format) {
  const DataFormat format = DataFormat::parse(op, data_format);
  Sliding sliding{format,
                  parse_padding(op, padding),
                  parse_pair(op, "strides", strides, format),
                  parse_pair(op, "dilations", dilations, format),
                  {},
                  {}};
  read_explicit_paddings(op, explicit_paddings, sliding);
  return sliding;
}

const char* Sliding::padding_name() const { return kPaddingNames[static_cast<int>(padding)]; }

void Sliding::check_image(std::string_view op, std::string_view name,
                          c10::SymIntArrayRef shape) const {
  TORCH_CHECK_VALUE(shape.size() == 4, op, ": ", name, " must be 4-D (", format_name(),
                    "), got shape ", shape);
  const auto fits = [](const c10::SymInt& side) {
    return !known_below(side, 0) && !known_at_least(side, kSideLimit);
  };
  TORCH_CHECK_VALUE(!known_below(shape[0], 0) && std::ranges::all_of(shape.slice(1), fits), op,
                    ": ", name, " must have channels, height and width from 0 to ", kSideLimit - 1,
                    ", got shape ", shape);
  check_elements(op, name, shape);
}

c10::SymInt Sliding::span(int axis, const c10::SymInt& taps) const {
  return (taps - 1) * dilations[axis] + 1;
}

c10::SymInt Sliding::outputs(std::string_view op, int axis, const c10::SymInt& inputs,
                             const c10::SymInt& taps) const {
  const int64_t stride = strides[axis];
  const c10::SymInt window = span(axis, taps), padded = inputs + (before[axis] + after[axis]);
  const c10::SymInt most = padding == Padding::kSame ? inputs + window - 1 : padded;
  TORCH_CHECK_VALUE(!known_at_least(most, kSideLimit), op, ": the padded ", kSideNames[axis],
                    " must be below ", kSideLimit, ", got ", most);
  if (padding == Padding::kSame) return (inputs + (stride - 1)) / stride;
  // TensorFlow rounds towards zero, so a window that is slightly too large gives an empty result.
  const c10::SymInt reach = padded - window + stride;
  TORCH_CHECK_VALUE(!known_below(reach, 1 - stride), op, ": the window must fit the padded ",
                    kSideNames[axis], ", got a window of ", window, " (", taps, " taps, dilation ",
                    dilations[axis], ") on ", padded);
  return known_below(reach, 0) ? c10::SymInt(0) : reach / stride;
}

Axis Sliding::axis(int axis, int64_t inputs, int64_t outputs, int64_t taps) const {
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  Axis made{narrow(inputs),        narrow(outputs),         narrow(taps),
            narrow(strides[axis]), narrow(dilations[axis]), narrow(before[axis])};
  if (padding == Padding::kSame) made.centre();
  return made;
}

at::Tensor Sliding::as_nchw(const at::Tensor& image) const {
  return format.channels_first() ? image : image.permute({0, 3, 1, 2});
}

at::Tensor Sliding::from_nchw(const at::Tensor& image) const {
  return format.channels_first() ? image : image.permute({0, 2, 3, 1});
}

Strided strided(const at::Tensor& tensor, bool written, const Axes& axes) {
  const auto steps = tensor.strides();
  return {written ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr()),
          steps[axes[0]], steps[axes[1]], steps[axes[2]], steps[axes[3]]};
}

at::Tensor with_exact_strides(const at::Tensor& tensor, at::MemoryFormat format) {
  at::Tensor dense = tensor.contiguous(format);
  dense.unsafeGetTensorImpl()->empty_tensor_restride(format);
  return dense;
}

at::Tensor reframe(const at::Tensor& image, Pair before, Pair sides, at::MemoryFormat layout) {
  if (before == Pair{} && image.sizes().slice(2) == at::IntArrayRef(sides)) {
    return image.contiguous(layout);
  }
  const at::Tensor result = new_result(image, {image.size(0), image.size(1), sides[0], sides[1]},
                                       image.scalar_type(), layout);
  at::Tensor from = image, to = result;
  for (const int axis : {0, 1}) {
    const int dim = 2 + axis;
    const int64_t begin = std::clamp<int64_t>(before[axis], 0, sides[axis]);
    const int64_t end = std::clamp<int64_t>(before[axis] + image.size(dim), begin, sides[axis]);
    if (begin > 0) to.slice(dim, 0, begin).zero_();
    if (end < sides[axis]) to.slice(dim, end).zero_();
    to = to.slice(dim, begin, end);
    from = from.slice(dim, begin - before[axis], end - before[axis]);
  }
  to.copy_(from);
  return result;
}

}  // namespace torch_gradops::conv

#include "ops/window/sliding.h"

#include <algorithm>
#include <cctype>

namespace torch_gradops::window {
namespace {

constexpr std::array kPaddingNames{"VALID", "SAME", "EXPLICIT", "CAUSAL"};

const char* side_name(int side, int rank) {
  return std::array{"depth", "height", "width"}[side + 3 - rank];
}

Padding parse_padding(std::string_view op, std::string_view name, int rank) {
  const auto end = kPaddingNames.end() - (rank == 1 ? 0 : 1);
  const auto found = std::find_if(kPaddingNames.begin(), end,
                                  [&](std::string_view known) { return spells(name, known); });
  TORCH_CHECK_VALUE(found != end, op, ": padding must be \"SAME\", \"VALID\"",
                    rank == 1 ? ", \"CAUSAL\"" : "", " or \"EXPLICIT\", got \"", name, "\"");
  return static_cast<Padding>(found - kPaddingNames.begin());
}

void read_explicit_paddings(std::string_view op, at::IntArrayRef amounts, Sliding& sliding) {
  if (sliding.padding != Padding::kExplicit) {
    TORCH_CHECK_VALUE(amounts.empty(), op, ": explicit_paddings needs padding=\"EXPLICIT\", got ",
                      amounts, " with \"", sliding.padding_name(), "\"");
    return;
  }
  const DataFormat format = sliding.format;
  const auto is_amount = [](int64_t amount) { return amount >= 0 && amount < kSideLimit; };
  TORCH_CHECK_VALUE(amounts.size() == 2 * format.dims() && std::ranges::all_of(amounts, is_amount),
                    op, ": explicit_paddings must be ",
                    by_rank(format.rank, {"six", "eight", "ten"}), " numbers from 0 to ",
                    kSideLimit - 1, ", before and after each axis of ", format.name(), ", got ",
                    amounts);
  const int channels = 2 * format.channels;
  TORCH_CHECK_VALUE((amounts[0] | amounts[1] | amounts[channels] | amounts[channels + 1]) == 0, op,
                    ": explicit_paddings must be 0 on the batch and channel axes of ",
                    format.name(), ", got ", amounts);
  for (int side = 0; side < format.rank; ++side) {
    const int first = 2 * (format.first_side + side);
    sliding.before[side] = amounts[first];
    sliding.after[side] = amounts[first + 1];
  }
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

PerSide parse_per_side(std::string_view op, std::string_view name, at::IntArrayRef values,
                       DataFormat format) {
  const size_t count = values.size(), rank = format.rank;
  const auto is_step = [](int64_t value) { return value >= 1 && value < kStepLimit; };
  TORCH_CHECK_VALUE(
      (count == 1 || count == rank || count == format.dims()) &&
          std::ranges::all_of(values, is_step),
      op, ": ", name, " must be ",
      by_rank(format.rank, {"one or three", "one, two or four", "one, three or five"}),
      " numbers from 1 to ", kStepLimit - 1, ", got ", values);
  if (count <= rank) return count == 1 ? PerSide(rank, values[0]) : PerSide(values);
  TORCH_CHECK_VALUE(values[0] == 1 && values[format.channels] == 1, op, ": ", name,
                    " must be 1 on the batch and channel axes of ", format.name(), ", got ",
                    values);
  return PerSide(values.slice(format.first_side, rank));
}

void check_rank(std::string_view op, std::string_view name, c10::SymIntArrayRef shape, int rank,
                std::string_view data_format) {
  const int64_t sides = std::ssize(shape) - 2;
  if (sides == rank) return;
  std::string advice;
  if (sides >= 1 && sides <= 3) {
    std::string sibling(op.substr(op.starts_with("depthwise_") ? op.find("conv") : 0));
    sibling.replace(sibling.find_first_of("123"), 1, std::to_string(sides));
    advice = c10::str(". For a ", shape.size(), "-D batch, use ", sibling);
  }
  TORCH_CHECK_VALUE(false, op, ": ", name, " must be ", rank + 2, "-D (", data_format,
                    "), got shape ", shape, advice);
}

Sliding Sliding::parse(std::string_view op, int rank, at::IntArrayRef strides,
                       std::string_view padding, at::OptionalIntArrayRef explicit_paddings,
                       at::IntArrayRef dilations, std::string_view data_format) {
  const DataFormat format = DataFormat::parse(op, data_format, rank);
  Sliding sliding{format,
                  parse_padding(op, padding, rank),
                  parse_per_side(op, "strides", strides, format),
                  parse_per_side(op, "dilations", dilations, format),
                  PerSide(rank, 0),
                  PerSide(rank, 0)};
  read_explicit_paddings(op, explicit_paddings.value_or(at::IntArrayRef()), sliding);
  return sliding;
}

std::vector<int64_t> Sliding::pack() const {
  std::vector<int64_t> packed;
  packed.reserve(20);
  packed = {format.channels, format.first_side, format.rank, static_cast<int64_t>(padding)};
  for (const PerSide* list : {&strides, &dilations, &before, &after})
    packed.insert(packed.end(), list->begin(), list->end());
  return packed;
}

Sliding Sliding::unpack(at::IntArrayRef& packed) {
  const auto take = [&](size_t count) {
    return PerSide(std::exchange(packed, packed.slice(count)).slice(0, count));
  };
  const auto next = [&] { return static_cast<int>(take(1)[0]); };
  // Braces fix the order of evaluation.
  const DataFormat format{next(), next(), next()};
  return {format,
          static_cast<Padding>(next()),
          take(format.rank),
          take(format.rank),
          take(format.rank),
          take(format.rank)};
}

const char* Sliding::padding_name() const { return kPaddingNames[static_cast<int>(padding)]; }

c10::SmallVector<int64_t, 10> Sliding::explicit_paddings() const {
  c10::SmallVector<int64_t, 10> amounts{};
  if (padding != Padding::kExplicit) return amounts;
  amounts.resize(2 * format.dims());
  for (int side = 0; side < format.rank; ++side) {
    const int first = 2 * (format.first_side + side);
    amounts[first] = before[side];
    amounts[first + 1] = after[side];
  }
  return amounts;
}

void Sliding::check_image(std::string_view op, std::string_view name,
                          c10::SymIntArrayRef shape) const {
  check_rank(op, name, shape, format.rank, format.name());
  const auto fits = [](const c10::SymInt& side) {
    return !known_below(side, 0) && !known_at_least(side, kSideLimit);
  };
  TORCH_CHECK_VALUE(!known_below(shape[0], 0) && std::ranges::all_of(shape.slice(1), fits), op,
                    ": ", name, " must have channels and sides from 0 to ", kSideLimit - 1,
                    ", got shape ", shape);
  check_elements(op, name, shape);
}

c10::SymInt Sliding::span(int side, const c10::SymInt& taps) const {
  return (taps - 1) * dilations[side] + 1;
}

c10::SymInt Sliding::outputs(std::string_view op, int side, const c10::SymInt& inputs,
                             const c10::SymInt& taps) const {
  const int64_t stride = strides[side];
  const bool covers = padding == Padding::kSame || padding == Padding::kCausal;
  const c10::SymInt window = span(side, taps), padded = inputs + (before[side] + after[side]);
  const c10::SymInt most = covers ? inputs + window - 1 : padded;
  TORCH_CHECK_VALUE(!known_at_least(most, kSideLimit), op, ": the padded ",
                    side_name(side, format.rank), " must be below ", kSideLimit, ", got ", most);
  if (covers) return (inputs + (stride - 1)) / stride;
  // TensorFlow rounds towards zero, so a window that is slightly too large gives an empty result.
  const c10::SymInt reach = padded - window + stride;
  TORCH_CHECK_VALUE(!known_below(reach, 1 - stride), op, ": the window must fit the padded ",
                    side_name(side, format.rank), ", got a window of ", window, " (", taps,
                    " taps, dilation ", dilations[side], ") on ", padded);
  return known_below(reach, 0) ? c10::SymInt(0) : reach / stride;
}

c10::SymInt Sliding::keras_inputs(int side, const c10::SymInt& outputs,
                                  const c10::SymInt& taps) const {
  const int64_t stride = strides[side];
  if (padding == Padding::kSame || padding == Padding::kCausal) return outputs * stride;
  const c10::SymInt excess = span(side, taps) - stride;
  if (padding == Padding::kValid) return outputs * stride + excess.max(0);
  return outputs * stride + excess - (before[side] + after[side]);
}

Geometry Sliding::geometry(at::IntArrayRef input, at::IntArrayRef output,
                           at::IntArrayRef taps) const {
  Geometry made;
  for (int side = 0; side < format.rank; ++side) {
    const int dim = format.first_side + side;
    Axis& axis = made.axis(side, format.rank);
    axis =
        Axis::of(input[dim], output[dim], taps[side], strides[side], dilations[side], before[side]);
    if (padding == Padding::kSame) axis.centre();
    if (padding == Padding::kCausal) axis.before = axis.span() - 1;
  }
  return made;
}

}  // namespace torch_gradops::window

// Slicing and its gradient on the CPU.
//
// The output is a sequence of lines. A line is one axis of items, and an item is the few innermost
// axes that together are shorter than a vector, such as a pixel's three channels.
#include "core/slice/jobs.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "cpu/common/parallel.h"
#include "cpu/common/shuffle.h"
#include "cpu/common/target.h"
#include "cpu/slice/thresholds.h"

namespace torch_gradops::slice {
namespace {

using namespace cpu;

constexpr int kItemBytes = 64;
constexpr int64_t kZero = INT64_MIN;  // the source of a place that gets zeros

int64_t source_of(const Axis& axis, int64_t index) {
  const int64_t from_start = index - axis.start;
  const bool taken =
      from_start >= 0 && from_start % axis.step == 0 && from_start / axis.step < axis.count;
  return taken ? from_start / axis.step * axis.stride : kZero;
}

int64_t taken_before(const Axis& axis, int64_t index) {
  return std::min(ceil_div(std::max<int64_t>(index - axis.start, 0), axis.step), axis.count);
}

struct Layout {
  explicit Layout(const Place& job) : outer_rank(job.rank - 1), element_bytes(job.element_bytes) {
    for (; outer_rank > 0 && item_bytes() * job.axes[outer_rank].size <= kItemBytes; --outer_rank) {
      const Axis& axis = job.axes[outer_rank];
      for (int64_t index = axis.size - 1; index >= 0; --index) {
        const int64_t source = source_of(axis, index);
        for (int i = 0; i < item_elements; ++i) {
          item[index * item_elements + i] =
              source == kZero || item[i] == kZero ? kZero : source + item[i];
        }
      }
      item_elements *= static_cast<int>(axis.size);
    }
    line = job.axes[outer_rank];
    for (int i = 0; i < job.rank; ++i) {
      const int64_t reach = (job.axes[i].count - 1) * job.axes[i].stride;
      (reach < 0 ? lowest : highest) += reach;
      if (i < outer_rank) lines *= job.axes[i].size;
      if (i > outer_rank) item_spread += std::abs(reach);
    }
    const int64_t line_bytes = line.count * std::abs(line.stride);
    ahead = outer_rank > 0 && line_bytes <= 2 * kLeadBytes
                ? job.axes[outer_rank - 1].stride *
                      ceil_div<int64_t>(kLeadBytes, std::max<int64_t>(line_bytes, 64))
            : line.stride < 0 ? -kLeadBytes
                              : kLeadBytes;
  }

  int64_t item_bytes() const { return int64_t{item_elements} * element_bytes; }

  int outer_rank, element_bytes;
  Axis line{};
  int64_t lines = 1;
  int item_elements = 1;
  std::array<int64_t, kItemBytes> item{};  // each element's source
  int64_t item_spread = 0;                 // how far apart those are
  int64_t ahead = 0;                       // from a source to one that is needed soon
  int64_t lowest = 0, highest = 0;         // of all sources
};

// Walks the lines in order, without dividing.
class LineCursor {
 public:
  LineCursor(const Place& job, int rank, int64_t line) : axes_(job.axes), rank_(rank) {
    for (int i = rank - 1; i >= 0; line /= axes_[i--].size) {
      const int64_t index = line % axes_[i].size;
      at_[i] = {index, taken_before(axes_[i], index), 0};
    }
    refresh(0);
  }

  int64_t source() const { return rank_ == 0 ? 0 : at_[rank_ - 1].source; }

  // How many more lines are taken along the innermost of these axes, after this taken one.
  int64_t taken_after() const {
    return rank_ == 0 ? 0 : axes_[rank_ - 1].count - at_[rank_ - 1].passed - 1;
  }

  void skip_taken(int64_t count) {
    at_[rank_ - 1].index += count * axes_[rank_ - 1].step;
    at_[rank_ - 1].passed += count;
    refresh(rank_ - 1);
  }

  void advance() {
    for (int i = rank_ - 1; i >= 0; --i) {
      at_[i].passed += taken(i);
      if (++at_[i].index < axes_[i].size) return refresh(i);
      at_[i] = {};
    }
  }

 private:
  struct Position {
    int64_t index, passed;  // `passed` counts the taken indices before `index`
    int64_t source;         // with the outer axes'
  };

  bool taken(int i) const {
    return at_[i].passed < axes_[i].count &&
           at_[i].index == axes_[i].start + at_[i].passed * axes_[i].step;
  }

  void refresh(int from) {
    for (int i = from; i < rank_; ++i) {
      const int64_t outer = i == 0 ? 0 : at_[i - 1].source;
      at_[i].source = outer != kZero && taken(i) ? outer + at_[i].passed * axes_[i].stride : kZero;
    }
  }

  const Axis* axes_;
  int rank_;
  std::array<Position, kMostAxes> at_;
};

GRADOPS_INLINE inline void clear(std::byte* from, std::byte* to) {
  if (from < to) std::memset(from, 0, to - from);
}

// The hardware cannot foresee the jump from one short line to the next, so this prefetches.
GRADOPS_INLINE inline void copy(const std::byte* in, std::byte* out, int64_t bytes, int64_t ahead) {
  constexpr int64_t kStep = 64;
  if (bytes < kStep || bytes > 8 * kLeadBytes) return void(std::memcpy(out, in, bytes));
  for (int64_t done = 0; done < bytes; done += kStep) {
    const int64_t at = std::min(done, bytes - kStep);
    prefetch_after(in + done, ahead);
    prefetch_after(out + done);
    std::memcpy(out + at, in + at, kStep);
  }
}

// Writes `count` items and the gaps between them, element by element.
template <int kBytes>
void move_items(const Layout& layout, const std::byte* in, std::byte* out, int64_t count) {
  const int64_t stride = layout.line.stride, period = layout.line.step * layout.item_bytes();
  const auto item = std::span(layout.item).first(layout.item_elements);
  if (layout.line.step > 1 || std::ranges::count(item, kZero) > 0) {
    clear(out, out + (count - 1) * period + layout.item_bytes());
  }
  for (size_t i = 0; i < item.size(); ++i) {
    if (item[i] == kZero) continue;
    const std::byte* from = in + item[i];
    std::byte* to = out + i * kBytes;
    for (int64_t j = 0; j < count; ++j) std::memcpy(to + j * period, from + j * stride, kBytes);
  }
}

// Writes one thread's items, [begin, end) of the output, in order. move(in, out, count, out_end)
// writes up to `most` items, and may spoil the output after them up to out_end.
template <typename Move>
class LineWriter {
 public:
  LineWriter(const Place& job, const Layout& layout, int64_t most, const Move& move, int64_t begin,
             int64_t end)
      : line_(layout.line),
        rows_(job.axes[std::max(layout.outer_rank - 1, 0)]),
        bytes_(layout.item_bytes()),
        most_(most),
        begin_(begin),
        end_(end),
        move_(move),
        input_(static_cast<const std::byte*>(job.input)),
        output_(static_cast<std::byte*>(job.output)),
        written_(output_ + begin * bytes_) {}

  GRADOPS_INLINE void run(LineCursor cursor) {
    for (int64_t first = begin_ - begin_ % line_.size; first < end_;
         first += line_.size, cursor.advance()) {
      if (cursor.source() == kZero) continue;
      if (line_.count <= most_ && first >= begin_ && cursor.taken_after() > 0)
        first += write_short_lines(cursor, first);
      write_line(input_ + cursor.source(), first);
    }
    clear(written_, output_ + end_ * bytes_);
  }

 private:
  GRADOPS_INLINE void write(const std::byte* in, std::byte* out, int64_t count) {
    clear(written_, out);
    move_(in, out, count, output_ + end_ * bytes_);
    written_ = out + ((count - 1) * line_.step + 1) * bytes_;
  }

  // Short lines cannot afford the cursor, so all but the last of a row of them go without. Returns
  // how many items were passed.
  GRADOPS_INLINE int64_t write_short_lines(LineCursor& cursor, int64_t first) {
    const int64_t period = rows_.step * line_.size,
                  count = std::min(cursor.taken_after(), (end_ - first - 1) / period);
    const std::byte* in = input_ + cursor.source();
    std::byte* out = output_ + (first + line_.start) * bytes_;
    for (int64_t i = 0; i < count; ++i, in += rows_.stride, out += period * bytes_)
      write(in, out, line_.count);
    cursor.skip_taken(count);
    return count * period;
  }

  GRADOPS_INLINE void write_line(const std::byte* in, int64_t first) {
    const int64_t last =
        first + line_.size > end_ ? taken_before(line_, end_ - first) : line_.count;
    for (int64_t j = first < begin_ ? taken_before(line_, begin_ - first) : 0; j < last;
         j += most_) {
      write(in + j * line_.stride, output_ + (first + line_.start + j * line_.step) * bytes_,
            std::min(most_, last - j));
    }
  }

  // Copies, since a store of bytes could change anything behind a pointer.
  const Axis line_, rows_;
  const int64_t bytes_, most_, begin_, end_;
  const Move move_;
  const std::byte* const input_;
  std::byte* const output_;
  std::byte* written_;
};

template <typename Move>
void for_each_line(const Place& job, const Layout& layout, int64_t most, const Move& move) {
  const int64_t total = layout.lines * layout.line.size;
  const int64_t threads = threads_for(total * layout.item_bytes() / 4 + 32 * layout.lines);
  parallel_for(total, threads, [&](int64_t begin, int64_t end) {
    LineWriter(job, layout, most, move, begin, end)
        .run(LineCursor(job, layout.outer_rank, begin / layout.line.size));
  });
}

template <typename Shuffle, typename Fallback>
void shuffle_lines(const Place& job, const Layout& layout, const Fallback& fallback) {
  using Plan = ShufflePlan<Shuffle>;
  const int64_t bytes = layout.item_bytes(), period = layout.line.step * bytes,
                stride = layout.line.stride;
  // Planning a byte costs as much as moving a hundred.
  const int64_t planned = std::min<int64_t>(2048, layout.lines * layout.line.count * period / 128);
  const int64_t most =
      std::min(layout.line.count, std::max<int64_t>(planned / period / 16, 1) * 16);
  const int per_element = layout.element_bytes / Plan::kLaneBytes;
  const size_t lanes = most * period / Plan::kLaneBytes;
  const Buffer<int> pattern(lanes);
  std::fill_n(pattern.data(), lanes, kZeroLane);
  for (int64_t j = 0; j < most; ++j) {
    int* item = &pattern[j * period / Plan::kLaneBytes];
    for (int i = 0; i < layout.item_elements; ++i, item += per_element) {
      if (layout.item[i] == kZero) continue;
      std::iota(item, item + per_element,
                static_cast<int>((j * stride + layout.item[i]) / Plan::kLaneBytes));
    }
  }
  const Plan shuffles({pattern.data(), lanes});
  const int64_t margin = layout.item_spread + std::abs(stride) + Plan::kOverrun;
  const auto* input = static_cast<const std::byte*>(job.input);
  const int64_t lowest = layout.lowest + margin, highest = layout.highest - margin,
                ahead = layout.ahead;
  for_each_line(
      job, layout, most,
      [=, &shuffles](const std::byte* in, std::byte* out, int64_t count, std::byte* out_end) {
        const int64_t length = (count - 1) * period + bytes, first = in - input,
                      last = first + (count - 1) * stride;
        const bool inside = std::min(first, last) >= lowest && std::max(first, last) <= highest &&
                            out_end - out >= length + Plan::kOverrun;
        inside ? shuffles(in, out, length, ahead) : fallback(in, out, count, out_end);
      });
}

}  // namespace

void run(cpu::Target, const Place& job) {
  const Layout layout(job);
  const Axis& line = layout.line;
  const int64_t bytes = layout.item_bytes();
  if (layout.item_elements == 1 && line.step == 1 && line.stride == bytes) {
    return for_each_line(
        job, layout, line.count,
        [bytes, ahead = layout.ahead](const std::byte* in, std::byte* out, int64_t count,
                                      std::byte*) { copy(in, out, count * bytes, ahead); });
  }
  constexpr std::array kByLog2{move_items<1>, move_items<2>, move_items<4>, move_items<8>,
                               move_items<16>};
  const auto move = kByLog2[std::countr_zero<unsigned>(job.element_bytes)];
  const auto by_element = [&layout, move](const std::byte* in, std::byte* out, int64_t count,
                                          std::byte*) { move(layout, in, out, count); };
  const int64_t period = line.step * bytes,
                stride = std::max(std::abs(line.stride), layout.item_spread);
  // A shuffle repays itself once it moves a few elements.
  const double per_element = static_cast<double>(stride) / std::max(layout.item_elements / 2, 1);
  const bool repays_a_plan =
      period <= kLongestPeriod && layout.lines * line.count * period >= kFewestPlannedBytes;
  if (repays_a_plan && with_shuffle(job.element_bytes, per_element,
                                    period >= (layout.item_elements == 1 ? 1 : 2) * stride,
                                    [&]<typename Shuffle>(std::type_identity<Shuffle>) {
                                      shuffle_lines<Shuffle>(job, layout, by_element);
                                    })) {
    return;
  }
  for_each_line(job, layout, std::max<int64_t>(8192 / period, 1), by_element);
}

}  // namespace torch_gradops::slice

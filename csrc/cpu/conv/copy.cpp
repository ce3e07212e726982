#include "cpu/conv/copy.h"

#include <utility>

#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {
namespace {

// With no more lines than this, a transposed square is mostly padding.
constexpr int kThin = 4;

template <typename To, typename From>
void copy_lines(To* to, int64_t to_step, const From* from, int64_t from_step, int64_t lines,
                int64_t length) {
  constexpr int kWidth = kLanes<From>;
  if (to_step == length && from_step == length) length *= std::exchange(lines, 1);
  for (; lines > 0; --lines, to += to_step, from += from_step) {
    int64_t i = 0;
    for (; i + kWidth <= length; i += kWidth) store_vec(to + i, load_vec(from + i));
    if (const int rest = length - i) store_vec(to + i, load_vec(from + i, rest), rest);
  }
}

// `height` and `width` are each Full or an int.
template <typename To, typename From, typename Height, typename Width>
GRADOPS_INLINE inline void transpose_block(To* to, int64_t to_step, const From* from,
                                           int64_t from_step, Height height, Width width) {
  const auto within = []<typename Count>(int i, Count count) GRADOPS_INLINE {
    if constexpr (std::is_same_v<Count, int>) return i < count;
    return true;
  };
  Block<From> block;
  GRADOPS_UNROLL
  for (int i = 0; i < kLanes<From>; ++i) {
    block[i] = load_vec(from, width);
    if (within(i + 1, height)) from += from_step;
  }
  transpose<From>(block);
  GRADOPS_UNROLL
  for (int i = 0; i < kLanes<From>; ++i, to += to_step) {
    if (within(i, width)) store_vec(to, block[i], height);
  }
}

// Reads `lines` lines of `length` elements, and writes `length` lines of `lines`.
template <typename To, typename From>
void copy_transposed(To* to, int64_t to_step, const From* from, int64_t from_step, int64_t lines,
                     int64_t length) {
  constexpr int kSide = kLanes<From>;
  const int height = std::min<int64_t>(kSide, lines), width = std::min<int64_t>(kSide, length);
  // The last block of either direction steps back over its neighbour rather than run short.
  for (int64_t next_line = 0; next_line < lines; next_line += kSide) {
    for (int64_t next = 0; next < length; next += kSide) {
      const int64_t line = std::min(next_line, lines - height),
                    start = std::min(next, length - width);
      const From* in = from + line * from_step + start;
      To* out = to + start * to_step + line;
      if (height == kSide && width == kSide) {
        transpose_block(out, to_step, in, from_step, Full{}, Full{});
      } else {
        transpose_block(out, to_step, in, from_step, height, width);
      }
    }
  }
}

// Moves dense pixels of kChannels to planes, or back. The compiler makes shuffles of the loop.
template <int kChannels, bool kToPlanes, typename To, typename From>
void copy_thin(To* __restrict to, const From* __restrict from, int64_t plane_step, int64_t pixels) {
  for (int64_t i = 0; i < pixels; ++i) {
    GRADOPS_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const int64_t planar = c * plane_step + i, interleaved = i * kChannels + c;
      to[kToPlanes ? planar : interleaved] =
          static_cast<To>(from[kToPlanes ? interleaved : planar]);
    }
  }
}

template <bool kToPlanes, typename To, typename From>
void copy_thin(To* to, const From* from, int64_t plane_step, int64_t pixels, int64_t channels) {
  if (channels == 2) return copy_thin<2, kToPlanes>(to, from, plane_step, pixels);
  if (channels == 3) return copy_thin<3, kToPlanes>(to, from, plane_step, pixels);
  copy_thin<kThin, kToPlanes>(to, from, plane_step, pixels);
}

template <typename To, typename From>
void copy_as(Matrix to, Matrix from, int64_t rows, int64_t columns) {
  To* const out = static_cast<To*>(to.data);
  const From* const in = static_cast<const From*>(from.data);
  const auto flip = [&] {
    std::swap(to.row_step, to.column_step);
    std::swap(from.row_step, from.column_step);
    std::swap(rows, columns);
  };
  if (columns == 1 || (rows > 1 && from.column_step != 1)) flip();
  if (from.column_step == 1 && to.column_step == 1) {
    return copy_lines(out, to.row_step, in, from.row_step, rows, columns);
  }
  if (from.column_step == 1 && to.row_step == 1 && std::min(rows, columns) > 1) {
    if (std::min(rows, columns) > kThin)
      return copy_transposed(out, to.column_step, in, from.row_step, rows, columns);
    if (columns <= kThin && from.row_step == columns)
      return copy_thin<true>(out, in, to.column_step, rows, columns);
    if (rows <= kThin && to.column_step == rows)
      return copy_thin<false>(out, in, from.row_step, columns, rows);
  }
  if (rows > columns) flip();
  for (int64_t row = 0; row < rows; ++row) {
    To* target = out + row * to.row_step;
    const From* source = in + row * from.row_step;
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i, target += to.column_step, source += from.column_step) {
      *target = static_cast<To>(*source);
    }
  }
}

}  // namespace

void prefetch_matrix(const Matrix& block, int64_t rows, int64_t columns) {
  constexpr int64_t kLineBytes = 64;
  const bool by_rows = block.column_step == 1;
  if (!by_rows && block.row_step != 1) return;
  int64_t lines = by_rows ? rows : columns,
          bytes = (by_rows ? columns : rows) * block.element_bytes();
  const int64_t step = (by_rows ? block.row_step : block.column_step) * block.element_bytes();
  if (step == bytes) bytes *= std::exchange(lines, 1);
  for (const char* line = static_cast<const char*>(block.data); lines > 0; --lines, line += step) {
    for (int64_t offset = 0; offset < bytes; offset += kLineBytes)
      __builtin_prefetch(line + offset, 0, 2);
  }
}

void copy_matrix(const Matrix& to, const Matrix& from, int64_t rows, int64_t columns) {
  const bool narrows = from.dtype == Dtype::kFloat32;
  with_floating_type(narrows ? to.dtype : from.dtype, [&]<typename T>(std::type_identity<T>) {
    if (narrows) return copy_as<T, Accumulator<T>>(to, from, rows, columns);
    copy_as<Accumulator<T>, T>(to, from, rows, columns);
  });
}

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

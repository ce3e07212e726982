// Max pooling on the CPU. A pixel of many channels fills vectors by itself. Narrow pixels go down
// the window's rows first, which is a dense pass in either layout, and then along them. Thin planes
// are turned sideways, so that they become channels.
//
// A place is how many pixels a value lies past its window's corner. It is held in the values' type,
// so that one mask picks both. As in ATen, the last NaN wins, or else the first of the largest.
#include <limits>

#include "core/pool/jobs.h"
#include "cpu/common/buffer.h"
#include "cpu/common/parallel.h"
#include "cpu/common/sideways.h"
#include "cpu/common/target.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

constexpr int kFewestChannels = 6;  // that fill enough of a vector

// The part of a window that lies inside the image, along one axis.
struct Extent {
  Extent(const conv::Axis& axis, int first_window, int windows = 1)
      : corner(first_window * axis.stride - axis.before),
        first(std::max(corner, 0)),
        count(std::min(corner + (windows - 1) * axis.stride + axis.taps, axis.inputs) - first) {}

  int corner, first, count;
};

// Calls found(offset, lanes, largest, place) for `count` adjacent elements, each with the window
// of rows x columns pixels that starts at it.
template <typename T, typename Found>
GRADOPS_INLINE inline void scan(const T* in, int64_t count, int rows, int columns, int width,
                                int64_t inner, const Found& found) {
  using V = Vec<T>;
  for_each_vector<T>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
    V largest(-std::numeric_limits<Accumulator<T>>::infinity()), best_place(0), row_place(0);
    for (int64_t row = 0; row < rows; ++row, row_place = row_place + V(width)) {
      const T* pixel = in + row * width * inner + at;
      V place = row_place;
      for (int column = 0; column < columns; ++column, pixel += inner, place = place + V(1)) {
        prefetch_after(pixel);
        const V value = load_vec(pixel, lanes), wins = (value > largest) | value.isnan();
        largest = V::blendv(largest, value, wins);
        best_place = V::blendv(best_place, place, wins);
      }
    }
    found(at, lanes, largest, best_place);
  });
}

// Whether a column's largest value beats that of the columns before it. For numbers and vectors.
template <typename V>
GRADOPS_INLINE inline auto wins(V value, V place, V largest, V best_place) {
  // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
  const auto later_nan = (value != value) & ((largest == largest) | (place > best_place));
  return (value > largest) | later_nan | ((value == largest) & (place < best_place));
}

template <typename Real>
void challenge(const Real* __restrict values, const Real* __restrict places, int64_t from_step,
               Real* __restrict best, Real* __restrict best_places, int64_t to_step, int64_t count,
               Real shift) {
  for (int64_t from = 0, to = 0; count > 0; --count, from += from_step, to += to_step) {
    const Real value = values[from], place = places[from] + shift;
    const bool won = wins(value, place, best[to], best_places[to]);
    best[to] = won ? value : best[to];
    best_places[to] = won ? place : best_places[to];
  }
}

// A vector of every kStep-th element.
template <int kStep, typename Real>
GRADOPS_INLINE inline Vec<Real> load_every(const Real* from) {
  if constexpr (kStep == 1) return load_vec(from);
  return at::vec::deinterleave2(load_vec(from), load_vec(from + kLanes<Real>)).first;
}

template <typename T, typename Real = Accumulator<T>>
class RowMaker {
 public:
  explicit RowMaker(const Maximum& job)
      : job_(job),
        wide_(job.inner >= kFewestChannels),
        piece_(wide_
                   ? 1
                   : std::clamp(std::max(kPieceElements / static_cast<int>(job.inner), job.x.taps) /
                                    job.x.stride,
                                1, job.x.outputs)),
        slides_(job.x.taps <= kMostSlidingTaps && job.x.stride <= (job.inner == 1 ? 2 : 1)),
        column_room_(wide_ ? 0 : column_room()),
        window_room_(piece_ * job.inner),
        scratch_(2 * (column_room_ + window_room_)) {}

  void operator()(int64_t image, int y) const {
    const int64_t inner = job_.inner, width = job_.x.inputs, outputs = job_.x.outputs;
    const Extent rows(job_.y, y);
    const T* in =
        static_cast<const T*>(job_.input) + (image * job_.y.inputs + rows.first) * width * inner;
    const int64_t offset = (image * job_.y.outputs + y) * outputs * inner;
    if (outputs * inner < kFewestLanes && !wide_) return one_by_one(in, rows, offset);
    for (int x = 0; x < outputs; x += piece_) {
      const int count = std::min<int>(piece_, outputs - x);
      const Extent columns(job_.x, x, count);
      T* out = static_cast<T*>(job_.output) + offset + x * inner;
      int64_t* indices = job_.indices + offset + x * inner;
      if (wide_) {
        scan_pixel(in + columns.first * inner, rows.count, columns.count, out);
        store_indices(indices, rows.first * width + columns.first, 1);
        continue;
      }
      down_columns(in + columns.first * inner, rows.count, columns, count);
      if (slides_) {
        job_.x.stride == 1 ? slide<1>(count, out) : slide<2>(count, out);
      } else {
        along_row(columns, count, out);
      }
      store_indices(indices, rows.first * width + columns.corner, count);
    }
  }

 private:
  static constexpr int kFewestLanes = 10, kPieceElements = 512, kMostSlidingTaps = 64;

  // Sliding reads whole vectors, from columns that may lie outside the image.
  int64_t column_room() const {
    const int64_t columns = (piece_ - 1) * job_.x.stride + job_.x.taps;
    return slides_ ? columns * job_.inner + 2 * kLanes<T>
                   : std::min<int64_t>(columns, job_.x.inputs) * job_.inner;
  }

  Real* window_places() const { return scratch_.data(); }
  Real* window_values() const { return window_places() + window_room_; }
  Real* column_places() const { return window_values() + window_room_; }
  Real* column_values() const { return column_places() + column_room_; }

  template <typename Out>
  GRADOPS_INLINE static auto storing(Out* values, Real* places) {
    return [=](int64_t at, auto lanes, Vec<T> largest, Vec<T> place) GRADOPS_INLINE {
      store_vec(values + at, largest, lanes);
      store_vec(places + at, place, lanes);
    };
  }

  GRADOPS_INLINE void scan_pixel(const T* in, int rows, int columns, T* out) const {
    scan(in, job_.inner, rows, columns, job_.x.inputs, job_.inner, storing(out, window_places()));
  }

  void one_by_one(const T* in, const Extent& rows, int64_t offset) const {
    const int64_t inner = job_.inner, width = job_.x.inputs;
    for (int x = 0; x < job_.x.outputs; ++x) {
      const Extent columns(job_.x, x);
      for (int64_t channel = 0; channel < inner; ++channel, ++offset) {
        Real largest = -std::numeric_limits<Real>::infinity();
        int64_t best = columns.first;
        for (int64_t first = best, row = 0; row < rows.count; ++row, first += width) {
          for (int64_t place = first; place < first + columns.count; ++place) {
            const Real value = in[place * inner + channel];
            best += (place - best) & -int64_t{!(value <= largest)};
            largest = std::max(largest, value);
            if (std::isnan(value)) [[unlikely]]
              largest = std::numeric_limits<Real>::infinity();
          }
        }
        static_cast<T*>(job_.output)[offset] = in[best * inner + channel];
        job_.indices[offset] = rows.first * width + best;
      }
    }
  }

  void fill_with_losers(Real* values, Real* places, int64_t count) const {
    constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
    for_each_vector<T>(0, count, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      storing(values, places)(at, lanes, Vec<T>(-kInfinity), Vec<T>(kInfinity));
    });
  }

  // For sliding, the columns keep their distance from the first window's corner.
  void down_columns(const T* in, int rows, const Extent& columns, int windows) const {
    const int64_t inner = job_.inner, count = columns.count * inner;
    const int64_t before = slides_ ? (columns.first - columns.corner) * inner : 0;
    Real *values = column_values(), *places = column_places();
    const int64_t end = before + count,
                  reach = ((windows - 1) * job_.x.stride + job_.x.taps) * inner;
    if (before > 0) fill_with_losers(values, places, before);
    if (slides_ && reach > end) fill_with_losers(values + end, places + end, reach - end);
    scan(in, count, rows, 1, job_.x.inputs, inner, storing(values + before, places + before));
  }

  template <int kStride>
  void slide(int count, T* out) const {
    using V = Vec<T>;
    const int64_t inner = job_.inner;
    const int taps = job_.x.taps;
    const Real *values = column_values(), *places = column_places();
    const auto found = storing(out, window_places());
    for_each_vector<T>(0, count * inner, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      int64_t from = at * kStride;
      V largest = load_every<kStride>(values + from),
        best_place = load_every<kStride>(places + from);
      for (int tap = 1; tap < taps; ++tap) {
        from += inner;
        const V value = load_every<kStride>(values + from),
                place = load_every<kStride>(places + from) + V(tap);
        const V won = wins(value, place, largest, best_place);
        largest = V::blendv(largest, value, won);
        best_place = V::blendv(best_place, place, won);
      }
      found(at, lanes, largest, best_place);
    });
  }

  void along_row(const Extent& columns, int count, T* out) const {
    const int64_t inner = job_.inner;
    const int stride = job_.x.stride, padding = columns.first - columns.corner;
    Real *values = window_values(), *places = window_places();
    fill_with_losers(values, places, count * inner);
    const int taps = std::min(job_.x.taps, padding + columns.count);
    for (int tap = std::max(padding - (count - 1) * stride, 0); tap < taps; ++tap) {
      // The windows for which this tap is inside the image.
      const int begin = tap >= padding ? 0 : ceil_div(padding - tap, stride),
                room = padding + columns.count - tap;
      const int64_t length = ((count - 1) * stride < room ? count : ceil_div(room, stride)) - begin;
      for (int64_t channel = 0; channel < inner; ++channel) {
        const int64_t from = (tap - padding + begin * stride) * inner + channel,
                      to = begin * inner + channel;
        challenge<Real>(column_values() + from, column_places() + from, stride * inner, values + to,
                        places + to, inner, length, tap);
      }
    }
    for_each_vector<T>(0, count * inner, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      store_vec(out + at, load_vec(values + at, lanes), lanes);
    });
  }

  GRADOPS_INLINE void store_indices(int64_t* __restrict indices, int64_t corner, int count) const {
    const int64_t inner = job_.inner, stride = job_.x.stride;
    const Real* places = window_places();
    if (inner == 1) {
      for (int64_t x = 0; x < count; ++x, corner += stride)
        indices[x] = corner + static_cast<int>(places[x]);
      return;
    }
    for (int64_t x = 0; x < count; ++x, corner += stride, indices += inner, places += inner) {
      for (int64_t c = 0; c < inner; ++c) indices[c] = corner + static_cast<int>(places[c]);
    }
  }

  const Maximum& job_;
  bool wide_;
  int piece_;    // how many windows are made at once
  bool slides_;  // whether neighbouring windows fill a vector without gathering
  int64_t column_room_, window_room_;
  Buffer<Real, 8192> scratch_;
};

template <typename T>
void run_rows(const Maximum& job) {
  const int64_t rows = job.outer * job.y.outputs;
  const int64_t row_work = std::min(job.y.taps, job.y.inputs) * (job.x.inputs * job.inner + 64);
  parallel_for(rows, threads_for(4 * rows * row_work), [&](int64_t begin, int64_t end) {
    const RowMaker<T> make(job);
    int64_t image = begin / job.y.outputs;
    for (auto y = static_cast<int>(begin % job.y.outputs); begin < end; ++begin) {
      make(image, y);
      if (++y == job.y.outputs) y = 0, ++image;
    }
  });
}

// Pools one image of whole vectors of channels. These places count from the image's first pixel.
template <typename Real>
void scan_image(const Maximum& job, int64_t inner, const Real* in, Real* values, Real* places) {
  const int width = job.x.inputs;
  for (int y = 0; y < job.y.outputs; ++y) {
    const Extent rows(job.y, y);
    for (int x = 0; x < job.x.outputs; ++x, values += inner, places += inner) {
      const Extent columns(job.x, x);
      const int corner = rows.first * width + columns.first;
      scan(in + corner * inner, inner, rows.count, columns.count, width, inner,
           [=](int64_t at, auto, Vec<Real> largest, Vec<Real> place) GRADOPS_INLINE {
             store_vec(values + at, largest);
             store_vec(places + at, place + Vec<Real>(corner));
           });
    }
  }
}

template <typename T, typename Real = Accumulator<T>>
void run_sideways(const Maximum& job) {
  const int64_t in_size = job.inner * job.y.inputs * job.x.inputs,
                out_size = job.inner * job.y.outputs * job.x.outputs;
  share_sideways<Real>(job.outer, in_size + 4 * out_size, [&](const auto& for_each_group) {
    const SidewaysPlanes<Real> in(in_size), values(out_size), places(out_size);
    for_each_group([&](int64_t first, int count) {
      in.read(static_cast<const T*>(job.input) + first * in_size, count);
      scan_image(job, job.inner * kLanes<Real>, in.data(), values.data(), places.data());
      values.write(static_cast<T*>(job.output) + first * out_size, count);
      Real* upright = values.data();
      places.write(upright, count);
      int64_t* indices = job.indices + first * out_size;
      for (int64_t i = 0, end = count * out_size; i < end; ++i)
        indices[i] = static_cast<int>(upright[i]);
    });
  });
}

}  // namespace

void run(cpu::Target, const Maximum& job) {
  const int64_t row = job.x.inputs * job.inner;
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    const bool thin = job.inner < kFewestChannels &&
                      repays_turning<T>(job.outer, row * job.y.inputs, row, /*row_cost=*/3);
    thin ? run_sideways<T>(job) : run_rows<T>(job);
  });
}

}  // namespace torch_gradops::pool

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
#include "cpu/pool/thresholds.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

// Whether neighbouring windows of narrow pixels fill a vector without gathering.
bool slides(const Maximum& job) {
  const int stride = job.x.stride;
  return stride <= (job.inner == 1 ? 2 : 1) && job.x.taps <= kMostSlidingTaps / (stride * stride);
}

// Whether each pixel is scanned on its own, as vectors of its channels.
bool is_wide(const Maximum& job) {
  return job.inner >= kFewestChannels || (job.inner > 2 && !slides(job));
}

// A NaN counts as larger than anything before it.
template <typename V>
GRADOPS_INLINE inline void keep_larger(V& largest, V& best_place, const V& value, const V& place) {
#if defined(CPU_CAPABILITY_AVX512)
  // at::vec turns each mask into a vector and back, which triples the chain from tap to tap.
  if constexpr (std::is_same_v<typename V::value_type, float>) {
    const __mmask16 wins = _mm512_cmp_ps_mask(value, largest, _CMP_GT_OQ) |
                           _mm512_cmp_ps_mask(value, value, _CMP_UNORD_Q);
    largest = _mm512_mask_mov_ps(largest, wins, value);
    best_place = _mm512_mask_mov_ps(best_place, wins, place);
    return;
  }
#endif
  const V wins = (value > largest) | value.isnan();
  largest = V::blendv(largest, value, wins);
  best_place = V::blendv(best_place, place, wins);
}

// The columns that some neighbouring windows span, as far as they lie inside the image.
struct Extent {
  Extent(const window::Axis& axis, int first_window, int windows)
      : corner(first_window * axis.stride - axis.before),
        first(std::max(corner, 0)),
        count(std::min(corner + (windows - 1) * axis.stride + axis.span(), axis.inputs) - first) {}

  int corner, first, count;
};

// The rows that one row of windows reads. Steps are in pixels.
struct Rows {
  Rows(const Maximum& job, int z, int y)
      : row_step(int64_t{job.y.dilation} * job.x.inputs),
        plane_step(int64_t{job.z.dilation} * job.y.inputs * job.x.inputs) {
    const Span deep = job.z.read_by(z), down = job.y.read_by(y);
    first = (int64_t{deep.first} * job.y.inputs + down.first) * job.x.inputs;
    planes = deep.count, per_plane = down.count;
  }

  // Calls body(how many pixels a row lies past the first).
  template <typename Body>
  GRADOPS_INLINE void for_each(const Body& body) const {
    for (int plane = 0; plane < planes; ++plane) {
      for (int row = 0; row < per_plane; ++row) body(plane * plane_step + row * row_step);
    }
  }

  int64_t row_step, plane_step, first;
  int planes, per_plane;
};

// Calls found(offset, lanes, largest, place) for `count` adjacent elements, each with the window
// that starts at it: `columns` pixels of each of the rows, `dilation` apart.
template <typename T, typename Found>
GRADOPS_INLINE inline void scan(const T* in, int64_t count, const Rows& rows, int columns,
                                int dilation, int64_t inner, const Found& found) {
  using V = Vec<T>;
  for_each_vector<T>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
    V largest(-std::numeric_limits<Accumulator<T>>::infinity()), best_place(0);
    rows.for_each([&](int64_t row) GRADOPS_INLINE {
      const T* pixel = in + row * inner + at;
      V place(static_cast<int>(row));
      for (int k = 0; k < columns; ++k, pixel += dilation * inner, place = place + V(dilation)) {
        prefetch_after(pixel);
        keep_larger(largest, best_place, load_vec(pixel, lanes), place);
      }
    });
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
        wide_(is_wide(job)),
        piece_(wide_ ? 1
                     : std::clamp(
                           std::max(kPieceElements / static_cast<int>(job.inner), job.x.span()) /
                               job.x.stride,
                           1, job.x.outputs)),
        slides_(slides(job)),
        column_room_(wide_ ? 0 : column_room()),
        window_room_(piece_ * job.inner),
        scratch_(2 * (column_room_ + window_room_)) {}

  void operator()(int64_t image, int z, int y, int first, int end) const {
    const int64_t inner = job_.inner, outputs = job_.x.outputs;
    const Rows rows(job_, z, y);
    const T* in =
        static_cast<const T*>(job_.input) + (image * job_.input_volume() + rows.first) * inner;
    const int64_t offset = ((image * job_.z.outputs + z) * job_.y.outputs + y) * outputs * inner;
    if (outputs * inner < kFewestLanes && !wide_)
      return one_by_one(in, rows, offset + first * inner, first, end);
    for (int x = first; x < end; x += piece_) {
      T* out = static_cast<T*>(job_.output) + offset + x * inner;
      int64_t* indices = job_.indices + offset + x * inner;
      if (wide_) {
        const Span taps = job_.x.read_by(x);
        scan(in + taps.first * inner, inner, rows, taps.count, job_.x.dilation, inner,
             storing(out, window_places()));
        store_indices(indices, rows.first + taps.first, 1);
        continue;
      }
      const int count = std::min<int>(piece_, end - x);
      const Extent columns(job_.x, x, count);
      down_columns(in + columns.first * inner, rows, columns, count);
      if (slides_) {
        job_.x.stride == 1 ? slide<1>(count, out) : slide<2>(count, out);
      } else {
        along_row(columns, count, out);
      }
      store_indices(indices, rows.first + columns.corner, count);
    }
  }

 private:
  // Sliding reads whole vectors, from columns that may lie outside the image.
  int64_t column_room() const {
    const int64_t columns = (piece_ - 1) * job_.x.stride + job_.x.span();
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

  void one_by_one(const T* in, const Rows& rows, int64_t offset, int first, int end) const {
    const int64_t inner = job_.inner, dilation = job_.x.dilation;
    for (int x = first; x < end; ++x) {
      const Span taps = job_.x.read_by(x);
      for (int64_t channel = 0; channel < inner; ++channel, ++offset) {
        Real largest = -std::numeric_limits<Real>::infinity();
        int64_t best = taps.first;
        rows.for_each([&](int64_t row) GRADOPS_INLINE {
          for (int64_t k = 0, place = row + taps.first; k < taps.count; ++k, place += dilation) {
            const Real value = in[place * inner + channel];
            best += (place - best) & -int64_t{!(value <= largest)};
            largest = std::max(largest, value);
            if (std::isnan(value)) [[unlikely]]
              largest = std::numeric_limits<Real>::infinity();
          }
        });
        static_cast<T*>(job_.output)[offset] = in[best * inner + channel];
        job_.indices[offset] = rows.first + best;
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
  void down_columns(const T* in, const Rows& rows, const Extent& columns, int windows) const {
    const int64_t inner = job_.inner, count = columns.count * inner;
    const int64_t before = slides_ ? (columns.first - columns.corner) * inner : 0;
    Real *values = column_values(), *places = column_places();
    const int64_t end = before + count,
                  reach = ((windows - 1) * job_.x.stride + job_.x.span()) * inner;
    if (before > 0) fill_with_losers(values, places, before);
    if (slides_ && reach > end) fill_with_losers(values + end, places + end, reach - end);
    scan(in, count, rows, 1, 1, inner, storing(values + before, places + before));
  }

  template <int kStride>
  void slide(int count, T* out) const {
    using V = Vec<T>;
    const int64_t inner = job_.inner;
    const int span = job_.x.span(), dilation = job_.x.dilation;
    const Real *values = column_values(), *places = column_places();
    const auto found = storing(out, window_places());
    for_each_vector<T>(0, count * inner, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      int64_t from = at * kStride;
      V largest = load_every<kStride>(values + from),
        best_place = load_every<kStride>(places + from);
      for (int tap = dilation; tap < span; tap += dilation) {
        from += dilation * inner;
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
    const int dilation = job_.x.dilation, end = std::min(job_.x.span(), padding + columns.count);
    for (int tap = round_up(std::max(padding - (count - 1) * stride, 0), dilation); tap < end;
         tap += dilation) {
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
  int piece_;  // how many windows are made at once
  bool slides_;
  int64_t column_room_, window_room_;
  Buffer<Real, 8192> scratch_;
};

// About how many comparisons of whole vectors one volume takes.
template <typename T>
double comparisons(const Maximum& job) {
  const auto taps = [](const window::Axis& axis) -> double {
    return std::min(axis.taps, axis.inputs);
  };
  const double rows = 1.0 * job.z.outputs * job.y.outputs, depth = taps(job.z) * taps(job.y);
  if (is_wide(job))
    return rows * job.x.outputs * ceil_div<int64_t>(job.inner, kLanes<T>) * depth * taps(job.x);
  return rows * job.inner *
         (depth * (1.0 * job.x.inputs / kLanes<T> + 1) +
          taps(job.x) * job.x.outputs / (slides(job) ? kLanes<T> / 2 : 1));
}

template <typename T>
bool is_long(const Maximum& job) {
  // A place must be exact in float32, and every window must have a tap in the image.
  const double farthest =
      (1.0 * (job.z.span() - 1) * job.y.inputs + job.y.span()) * job.x.inputs + job.x.span();
  const auto meets_image = [](const window::Axis& axis) { return axis.dilation <= axis.inputs; };
  return farthest >= 1 << 24 || !job.all_axes(meets_image) ||
         (job.x.dilation > 1 && job.x.span() > kPieceElements) ||
         comparisons<T>(job) > kComparisonsPerLongElement * job.input_volume() * job.inner;
}

template <typename T>
void run_rows(const Maximum& job) {
  const int64_t rows = int64_t{job.z.outputs} * job.y.outputs;
  const int64_t threads = threads_for(job.outer * (16 * comparisons<T>(job) + 256 * rows));
  // With few rows, as in one long signal, the threads share out their columns too.
  const int64_t parts = job.outer * rows >= 4 * threads ? 1 : threads;
  parallel_for(job.outer * rows * parts, threads, [&](int64_t begin, int64_t end) {
    const RowMaker<T> make(job);
    int64_t part = begin % parts, image = begin / parts / rows;
    int z = begin / parts % rows / job.y.outputs, y = begin / parts % job.y.outputs;
    for (; begin < end; ++begin) {
      const auto bound = [&](int64_t i) -> int {
        return i == 0 ? 0 : i == parts ? job.x.outputs : job.x.outputs * i / parts;
      };
      make(image, z, y, bound(part), bound(part + 1));
      if (++part < parts) continue;
      if (part = 0; ++y < job.y.outputs) continue;
      if (y = 0; ++z == job.z.outputs) z = 0, ++image;
    }
  });
}

// Pools one volume of whole vectors of channels. These places count from its first pixel.
template <typename Real>
void scan_volume(const Maximum& job, int64_t inner, const Real* in, Real* values, Real* places) {
  for (int z = 0; z < job.z.outputs; ++z) {
    for (int y = 0; y < job.y.outputs; ++y) {
      const Rows rows(job, z, y);
      for (int x = 0; x < job.x.outputs; ++x, values += inner, places += inner) {
        const Span taps = job.x.read_by(x);
        const int corner = rows.first + taps.first;
        scan(in + corner * inner, inner, rows, taps.count, job.x.dilation, inner,
             [=](int64_t at, auto, Vec<Real> largest, Vec<Real> place) GRADOPS_INLINE {
               store_vec(values + at, largest);
               store_vec(places + at, place + Vec<Real>(corner));
             });
      }
    }
  }
}

template <typename T, typename Real = Accumulator<T>>
void run_sideways(const Maximum& job) {
  const int64_t in_size = job.inner * job.input_volume(),
                out_size = job.inner * job.output_volume();
  share_sideways<Real>(job.outer, in_size + 4 * out_size, [&](const auto& for_each_group) {
    const SidewaysPlanes<Real> in(in_size), values(out_size), places(out_size);
    for_each_group([&](int64_t first, int count) {
      in.read(static_cast<const T*>(job.input) + first * in_size, count);
      scan_volume(job, job.inner * kLanes<Real>, in.data(), values.data(), places.data());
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

void run(cpu::Target target, const Maximum& job) {
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    if (is_long<T>(job)) return run(target, LongMaximum{job});
    const bool thin =
        job.inner < kFewestChannels && repays_turning<T>(job.outer, job.input_volume() * job.inner,
                                                         job.x.inputs * job.inner, kThinRowCost);
    thin ? run_sideways<T>(job) : run_rows<T>(job);
  });
}

}  // namespace torch_gradops::pool

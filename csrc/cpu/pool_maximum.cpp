// Max pooling on the CPU: down the window's rows, which is one dense pass in either layout, and
// then along them.
#include <limits>

#include "core/pool.h"
#include "cpu/buffer.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "cpu/target.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

// The largest values so far, and how many pixels each lies past its window's top left corner.
template <typename Real>
struct Leaders {
  explicit Leaders(int64_t count) : values(count), places(count) {}

  Buffer<Real, 4096> values;
  Buffer<int, 4096> places;
};

// A NaN wins, and of equal values the first in the plane. Steps of 0 are known only at run time.
template <int kFromStep, int kToStep, typename Real>
void challenge(const Real* __restrict values, const int* __restrict places, int64_t from_step,
               Real* __restrict best, int* __restrict best_places, int64_t to_step, int64_t count,
               int shift) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from = i * (kFromStep > 0 ? kFromStep : from_step),
                  to = i * (kToStep > 0 ? kToStep : to_step);
    const Real value = values[from], leader = best[to];
    const int place = places[from] + shift, leading_place = best_places[to];
    const bool wins = (value > leader) | (value != value) | ((value == leader) & (place < leading_place));
    best[to] = wins ? value : leader;
    best_places[to] = wins ? place : leading_place;
  }
}

template <typename T, typename Real = Accumulator<T>>
class RowMaker {
 public:
  explicit RowMaker(const Maximum& job)
      : job_(job),
        piece_(static_cast<int>(std::clamp<int64_t>(
            std::max<int64_t>(1024 / job.inner, job.x.taps) / job.x.stride, 1, job.x.outputs))),
        columns_(std::min<int64_t>((piece_ - 1) * int64_t{job.x.stride} + job.x.taps, job.x.inputs) * job.inner),
        windows_(piece_ * job.inner) {}

  void operator()(int64_t row) {
    const conv::Axis &y = job_.y, &x = job_.x;
    const int64_t inner = job_.inner;
    const int64_t start = row % y.outputs * y.stride - y.before, top = std::max<int64_t>(start, 0);
    const auto rows = static_cast<int>(std::min<int64_t>(start + y.taps, y.inputs) - top);
    const T* in = static_cast<const T*>(job_.input) + (row / y.outputs * y.inputs + top) * x.inputs * inner;
    for (int first = 0; first < x.outputs; first += piece_) {
      const int count = std::min(piece_, x.outputs - first), corner = first * x.stride - x.before;
      const int left = std::max(corner, 0);
      const int width = std::min(corner + (count - 1) * x.stride + x.taps, x.inputs) - left;
      down_columns(in + left * inner, rows, width * inner);
      along_row(corner - left, width, count);
      store((row * x.outputs + first) * inner, top * x.inputs + corner, count);
    }
  }

 private:
  void down_columns(const T* in, int rows, int64_t count) {
    using V = Vec<T>;
    const int64_t pitch = job_.x.inputs * job_.inner;
    const int width = job_.x.inputs;
    Real* best = columns_.values.data();
    int* places = columns_.places.data();
    for_each_vector<T>(0, count, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      V leader = load_vec(in + at, lanes), leading_row(0);
      for (int row = 1; row < rows; ++row) {
        prefetch_after(in + row * pitch + at);
        const V value = load_vec(in + row * pitch + at, lanes), wins = (value > leader) | value.isnan();
        leader = V::blendv(leader, value, wins);
        leading_row = V::blendv(leading_row, V(row), wins);
      }
      store_vec(best + at, leader, lanes);
      std::array<Real, kLanes<T>> found;
      store_vec(found.data(), leading_row);
      for (int i = 0; i < lane_count<T>(lanes); ++i) places[at + i] = static_cast<int>(found[i]) * width;
    });
  }

  // `corner` is where the first window starts among the `width` columns.
  void along_row(int corner, int width, int count) {
    const int64_t inner = job_.inner, stride = job_.x.stride;
    std::fill_n(windows_.values.data(), count * inner, -std::numeric_limits<Real>::infinity());
    std::fill_n(windows_.places.data(), count * inner, INT32_MAX);
    const int64_t taps = std::min<int64_t>(job_.x.taps, width - corner);
    for (int64_t tap = std::max<int64_t>(-corner - (count - 1) * stride, 0); tap < taps; ++tap) {
      const int64_t begin = ceil_div(std::max<int64_t>(-corner - tap, 0), stride);
      const int64_t length = std::min<int64_t>(ceil_div(width - corner - tap, stride), count) - begin;
      const auto run = [&](auto pass, int64_t offset, int64_t skipped, int64_t items) {
        const int64_t from = (corner + tap + (begin + skipped) * stride) * inner + offset,
                      to = (begin + skipped) * inner + offset;
        pass(&columns_.values[from], &columns_.places[from], stride * inner, &windows_.values[to],
             &windows_.places[to], inner, items, static_cast<int>(tap));
      };
      if (length <= 0) continue;
      if (stride == 1) {
        run(challenge<1, 1, Real>, 0, 0, length * inner);
      } else if (inner == 1 && stride == 2) {
        run(challenge<2, 1, Real>, 0, 0, length);
      } else if (inner >= 8) {
        for (int64_t pixel = 0; pixel < length; ++pixel) run(challenge<1, 1, Real>, 0, pixel, inner);
      } else {
        for (int64_t channel = 0; channel < inner; ++channel) run(challenge<0, 0, Real>, channel, 0, length);
      }
    }
  }

  void store(int64_t offset, int64_t corner, int count) const {
    const int64_t inner = job_.inner, stride = job_.x.stride;
    T* out = static_cast<T*>(job_.output) + offset;
    const Real* values = windows_.values.data();
    for_each_vector<T>(0, count * inner, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      store_vec(out + at, load_vec(values + at, lanes), lanes);
    });
    int64_t* indices = job_.indices + offset;
    const int* places = windows_.places.data();
    if (inner == 1) {
      for (int64_t x = 0; x < count; ++x, corner += stride) indices[x] = corner + places[x];
      return;
    }
    for (int64_t x = 0; x < count; ++x, corner += stride, indices += inner, places += inner) {
      for (int64_t c = 0; c < inner; ++c) indices[c] = corner + places[c];
    }
  }

  const Maximum& job_;
  int piece_;  // how many windows are made at once
  Leaders<Real> columns_, windows_;
};

}  // namespace

void run(cpu::Target, const Maximum& job) {
  const int64_t rows = job.outer * job.y.outputs;
  const int64_t threads = threads_for(rows * std::min(job.y.taps, job.y.inputs) * (job.x.inputs * job.inner + 32));
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    parallel_for(rows, threads, [&](int64_t begin, int64_t end) {
      RowMaker<T> make(job);
      for (int64_t row = begin; row < end; ++row) make(row);
    });
  });
}

}  // namespace torch_gradops::pool

// Turns up to one vector's worth of rows on their side, so that each lane holds one row, and back.
#pragma once

#include "cpu/common/buffer.h"
#include "cpu/common/parallel.h"
#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// `turned` is [width, lanes], with room for a width of at least one vector. Spare lanes repeat the
// last row.
template <typename In, typename Real>
void turn_sideways(const In* in, int64_t pitch, int rows, int64_t width, Real* turned) {
  for_each_vector<Real>(0, width, [&](int64_t at, auto lanes) GRADOPS_INLINE {
    Block<Real> block;
    const In* from = in + at;
    GRADOPS_UNROLL
    for (int r = 0; r < kLanes<Real>; ++r) {
      block[r] = load_vec(from, lanes);
      from += r + 1 < rows ? pitch : 0;
    }
    transpose<Real>(block);
    GRADOPS_UNROLL
    for (int i = 0; i < kLanes<Real>; ++i) store_vec(turned + (at + i) * kLanes<Real>, block[i]);
  });
}

// Stores a block that holds a column in each vector.
template <typename Out, typename Lanes>
GRADOPS_INLINE inline void store_upright(Block<Out>& block, Out* out, int64_t pitch, int rows,
                                         Lanes lanes) {
  transpose<Out>(block);
  GRADOPS_UNROLL
  for (int r = 0; r < kLanes<Out>; ++r) {
    if (r < rows) store_vec(out + r * pitch, block[r], lanes);
  }
}

// Whether planes of `size` elements are so thin that paying for each of their rows costs more than
// turning them. `row_cost` is that payment, in elements turned per lane.
template <typename T>
bool repays_turning(int64_t planes, int64_t size, int64_t row_length, int row_cost) {
  constexpr int64_t kLargestPlane = 1 << 16;
  return planes > 1 && size <= kLargestPlane &&
         row_length <= row_cost * std::min<int64_t>(planes, kLanes<T>);
}

// Room for a vector of dense planes, sideways.
template <typename Real>
class SidewaysPlanes {
 public:
  explicit SidewaysPlanes(int64_t size)
      : size_(size), turned_(std::max<int64_t>(size, kLanes<Real>) * kLanes<Real>) {}

  Real* data() const { return turned_.data(); }

  template <typename In>
  void read(const In* planes, int count) const {
    turn_sideways(planes, size_, count, size_, data());
  }

  template <typename Out>
  void write(Out* planes, int count) const {
    for_each_vector<Real>(0, size_, [&](int64_t at, auto lanes) GRADOPS_INLINE {
      Block<Real> block;
      GRADOPS_UNROLL
      for (int i = 0; i < kLanes<Real>; ++i) block[i] = load_vec(data() + (at + i) * kLanes<Real>);
      store_upright(block, planes + at, size_, count, lanes);
    });
  }

 private:
  int64_t size_;
  Buffer<Real, 4096> turned_;
};

// Each thread calls work(for_each_group), which gives it body(first, count) for its vectors of
// planes.
template <typename Real, typename Work>
void share_sideways(int64_t planes, int64_t work_per_plane, const Work& work) {
  const int64_t groups = ceil_div<int64_t>(planes, kLanes<Real>);
  parallel_for(groups, threads_for(planes * work_per_plane), [&](int64_t begin, int64_t end) {
    work([&](const auto& body) {
      for (int64_t first = begin * kLanes<Real>; first < end * kLanes<Real>; first += kLanes<Real>)
        body(first, static_cast<int>(std::min<int64_t>(kLanes<Real>, planes - first)));
    });
  });
}

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

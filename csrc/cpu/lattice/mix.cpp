// A CRF's label matrices on the vertices' rows, and their gradient. BLAS is slow on matrices this
// narrow, and its bits depend on the thread count.
#include "core/lattice/jobs.h"
#include "cpu/common/buffer.h"
#include "cpu/common/long_sums.h"
#include "cpu/common/parallel.h"
#include "cpu/common/simd.h"
#include "cpu/common/target.h"

namespace torch_gradops::lattice {
namespace {

using namespace cpu;

constexpr int kRows = kLanes<float> == 16 ? 8 : 4;  // what the registers hold

// out[r][j] (+)= the sum over k < depth of a[r * a_row + k * a_step] * b[k][j], for r < rows.
template <typename Real>
struct RowProduct {
  const Real* a;
  int64_t a_row, a_step;
  const Real* b;
  int64_t depth, pitch;
  Real* out;
  bool accumulate;

  void operator()(int64_t first, int64_t end) const {
    constexpr int64_t kStep = kLanes<Real>;
    for (; first < end; first += kRows) {
      const int rows = static_cast<int>(std::min<int64_t>(kRows, end - first));
      int64_t j = 0;
      for (; j + 2 * kStep <= pitch; j += 2 * kStep) block<2>(first, rows, j, Full{});
      if (pitch - j > kStep) {
        block<2>(first, rows, j, static_cast<int>(pitch - j - kStep));
      } else if (pitch > j) {
        block<1>(first, rows, j, static_cast<int>(pitch - j));
      }
    }
  }

 private:
  template <int kVectors, typename Lanes>
  GRADOPS_INLINE void block(int64_t first, int rows, int64_t j, Lanes last_lanes) const {
    const auto read = [&](const Real* row, int v) GRADOPS_INLINE {
      return v + 1 < kVectors ? load_vec(row + j)
                              : load_vec(row + j + v * kLanes<Real>, last_lanes);
    };
    std::array<std::array<Vec<Real>, kVectors>, kRows> sums;
    std::array<const Real*, kRows> factors;
    GRADOPS_UNROLL
    for (int r = 0; r < kRows; ++r) {
      factors[r] = a + (first + std::min(r, rows - 1)) * a_row;
      sums[r].fill(Vec<Real>(0));
    }
    for (int64_t k = 0; k < depth; ++k) {
      GRADOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<Real> row = read(b + k * pitch, v);
        GRADOPS_UNROLL
        for (int r = 0; r < kRows; ++r)
          sums[r][v] = at::vec::fmadd(Vec<Real>(factors[r][k * a_step]), row, sums[r][v]);
      }
    }
    GRADOPS_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (r >= rows) break;
      Real* to = out + (first + r) * pitch;
      GRADOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<Real> sum = accumulate ? sums[r][v] + read(to, v) : sums[r][v];
        v + 1 < kVectors ? store_vec(to + j, sum)
                         : store_vec(to + j + v * kLanes<Real>, sum, last_lanes);
      }
    }
  }
};

}  // namespace

void run(cpu::Target, const Mix& job) {
  const int64_t pitch = job.shape.pitch();
  with_real(job.shape.dtype, [&]<typename Real>(std::type_identity<Real>) {
    parallel_for(job.rows, threads_for(job.rows * pitch * job.shape.channels / 4),
                 RowProduct<Real>{static_cast<const Real*>(job.input), pitch, 1,
                                  static_cast<const Real*>(job.matrix), job.shape.channels, pitch,
                                  static_cast<Real*>(job.output), false});
  });
}

void run(cpu::Target, const MixGradient& job) {
  constexpr int64_t kCachedRows = 64;
  const int64_t pitch = job.shape.pitch(), size = job.shape.channels * pitch;
  // The pieces depend on the sizes alone, and are summed in order.
  const int64_t pieces = std::clamp<int64_t>(std::min(job.rows / 1024, (1 << 22) / size), 1, 256);
  with_real(job.shape.dtype, [&]<typename Real>(std::type_identity<Real>) {
    const Buffer<Real> partials(pieces * size);
    parallel_for(pieces, threads_for(job.rows * size / 4), [&](int64_t begin, int64_t end) {
      LongSums<Real> long_sums(size);
      for (int64_t piece = begin; piece < end; ++piece) {
        const int64_t first = job.rows * piece / pieces, last = job.rows * (piece + 1) / pieces;
        for (int64_t row = first; row < last; row += kCachedRows) {
          RowProduct<Real>{static_cast<const Real*>(job.grad) + row * pitch,
                           1,
                           pitch,
                           static_cast<const Real*>(job.input) + row * pitch,
                           std::min(kCachedRows, last - row),
                           pitch,
                           &partials[piece * size],
                           row > first}(0, job.shape.channels);
          long_sums.count_terms(&partials[piece * size], kCachedRows);
        }
        long_sums.finish(&partials[piece * size]);
      }
    });
    Real* out = static_cast<Real*>(job.output);
    std::fill_n(out, size, Real{0});
    for (int64_t piece = 0; piece < pieces; ++piece) {
      for (int64_t i = 0; i < size; ++i) out[i] += partials[piece * size + i];
    }
  });
}

}  // namespace torch_gradops::lattice

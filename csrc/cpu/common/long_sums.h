// Float32 sums of any length. Such a sum drifts once it dwarfs its terms, so every so often it
// moves to float64 and starts over.
#pragma once

#include <algorithm>

#include "cpu/common/buffer.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// Looks after an array of `size` sums, which its caller adds to.
template <typename Real>
class LongSums {
 public:
  explicit LongSums(int64_t size) : size_(size) {}

  // Call this after adding `terms` terms to each sum.
  void count_terms(Real* sums, int64_t terms) {
    terms_ += terms;
    if (terms_ < kMostTerms) return;
    if (!std::exchange(has_totals_, true)) std::fill_n(totals_.reserve(size_), size_, 0.0);
    for (int64_t i = 0; i < size_; ++i) totals_[i] += std::exchange(sums[i], Real{0});
    terms_ = 0;
  }

  // Leaves the whole sums in the array, and is ready for another.
  void finish(Real* sums) {
    terms_ = 0;
    if (!std::exchange(has_totals_, false)) return;
    for (int64_t i = 0; i < size_; ++i) sums[i] = static_cast<Real>(sums[i] + totals_[i]);
  }

 private:
  // Callers add them a vector tile at a time, so a sum is rounded a few hundred times at most.
  static constexpr int64_t kMostTerms = 2048;

  int64_t size_;
  int64_t terms_ = 0;
  bool has_totals_ = false;
  Buffer<double, 64> totals_;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

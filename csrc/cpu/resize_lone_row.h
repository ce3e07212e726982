// Resamples rows of one channel along their length, one at a time.
//
// With so few rows, the table costs as much as the sums. The forward band's is quick to make, so a
// gradient scatters along that rather than gather along its transpose.
#pragma once

#include <algorithm>

#include "cpu/buffer.h"
#include "cpu/resize_table.h"
#include "cpu/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename Real>
class LoneRow {
  using Span = resizing::Span;

 public:
  void plan(const resizing::Band& band, Span inputs, Span outputs) {
    scatters_ = band.transposed;
    const Span targets = scatters_ ? inputs : outputs, sources = scatters_ ? outputs : inputs;
    table_.fill_within(band.axis, targets, sources);
    source_count_ = sources.count;
    targets_.reserve(targets.count);
    std::fill_n(sources_.reserve(sources.count + kSpares) + sources.count, kSpares, Real{0});
    int* offsets = offsets_.reserve(int64_t{targets.count} * table_.taps());
    const int *firsts = table_.firsts(), *counts = table_.counts();
    for (int k = 0, taps = table_.taps(); k < taps; ++k, offsets += targets.count) {
      for (int i = 0; i < targets.count; ++i) {
        const int tap = firsts[i] - sources.first + k, spare = sources.count + (i & (kSpares - 1));
        offsets[i] = k < counts[i] ? tap : spare;
      }
    }
  }

  template <typename In, typename Out>
  void operator()(const In* in, Out* out) const {
    Real *from = (scatters_ ? targets_ : sources_).data(),
         *to = (scatters_ ? sources_ : targets_).data();
    const int outputs = scatters_ ? source_count_ : table_.size();
    convert(in, from, scatters_ ? table_.size() : source_count_);
    std::fill_n(to, outputs, Real{0});
    scatters_ ? scatter(from, to) : gather(from, to);
    convert(to, out, outputs);
  }

 private:
  // A target's unused taps go to places past the row, which a gather finds zero. They are several,
  // so that a scatter's sums there do not wait for each other.
  static constexpr int kSpares = 16;

  template <typename From, typename To>
  static void convert(const From* from, To* to, int64_t count) {
    for_each_vector<Real>(0, count, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      store_vec(to + at, load_vec(from + at, lanes), lanes);
    });
  }

  __attribute__((noinline)) void gather(const Real* __restrict in, Real* __restrict sums) const {
    const int64_t count = table_.size();
    for (int k = 0; k < table_.taps(); ++k) {
      const Real* weights = table_.tap_weights(k);
      const int* offsets = &offsets_[k * count];
      for (int64_t i = 0; i < count; ++i)
        sums[i] = multiply_add(weights[i], in[offsets[i]], sums[i]);
    }
  }

  // From the last tap to the first, each output meets its inputs in their order, as in a gather.
  __attribute__((noinline)) void scatter(const Real* __restrict in, Real* __restrict sums) const {
    const int64_t count = table_.size();
    for (int k = table_.taps() - 1; k >= 0; --k) {
      const Real* weights = table_.tap_weights(k);
      const int* offsets = &offsets_[k * count];
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i)
        sums[offsets[i]] = multiply_add(weights[i], in[i], sums[offsets[i]]);
    }
  }

  BandTable<Real> table_;
  Buffer<int> offsets_;  // [taps, targets], into sources_
  Buffer<Real> sources_, targets_;
  int source_count_ = 0;
  bool scatters_ = false;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

// Resamples rows of one channel along their length, one at a time.
//
// With so few rows, the table costs as much as the sums. The forward band's is quick to make, so a
// gradient scatters along that rather than gather along its transpose.
#pragma once

#include <algorithm>

#include "cpu/common/buffer.h"
#include "cpu/common/simd.h"
#include "cpu/resize/table.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename Real>
class LoneRow {
 public:
  void plan(const resizing::Band& band, Span inputs, Span outputs) {
    scatters_ = band.transposed;
    const Span targets = scatters_ ? inputs : outputs, sources = scatters_ ? outputs : inputs;
    table_.fill_within(band.axis, targets, sources);
    source_count_ = sources.count;
    targets_.reserve(targets.count);
    std::fill_n(sources_.reserve(sources.count + kSpares) + sources.count, kSpares, Real{0});
    first_source_ = sources.first;
    spreads_ = scatters_ && is_flat(band.axis.filter) && table_.taps() >= kLanes<Real>;
    if (spreads_) return;
    int* offsets = offsets_.reserve(int64_t{targets.count} * table_.taps());
    const int *firsts = table_.firsts(), *counts = table_.counts();
    for (int k = 0, taps = table_.taps(); k < taps; ++k, offsets += targets.count) {
      const Real* weights = table_.tap_weights(k);
      for (int i = 0; i < targets.count; ++i) {
        const int tap = firsts[i] - sources.first + k, spare = sources.count + (i & (kSpares - 1));
        offsets[i] = ((k < counts[i]) & (weights[i] != 0)) ? tap : spare;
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
    spreads_ ? spread(from, to) : scatters_ ? scatter(from, to) : gather(from, to);
    convert(to, out, outputs);
  }

 private:
  // Unused taps, and those of weight zero, go to places past the row, which a gather finds zero.
  // They are several, so that a scatter's sums there do not wait for each other.
  static constexpr int kSpares = 16;

  template <typename From, typename To>
  static void convert(const From* from, To* to, int64_t count) {
    for_each_vector<Real>(0, count, [=](int64_t at, auto lanes) GRADOPS_INLINE {
      store_vec(to + at, load_vec(from + at, lanes), lanes);
    });
  }

  __attribute__((noinline)) void gather(const Real* __restrict in, Real* __restrict sums) const {
    const int64_t count = table_.size();
    if (table_.weights(0).interpolates && table_.taps() == 2) {
      const Real *firsts = table_.tap_weights(0), *seconds = table_.tap_weights(1);
      const int* offsets = offsets_.data();
      for (int64_t i = 0; i < count; ++i) {
        const Real a = in[offsets[i]], b = in[offsets[count + i]];
        sums[i] = a == b ? a : multiply_add(seconds[i], b, firsts[i] * a);
      }
      return;
    }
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

  // A mean's gradient is the same over its whole window, and so is added in vectors.
  __attribute__((noinline)) void spread(const Real* __restrict in, Real* __restrict sums) const {
    for (int i = 0; i < table_.size(); ++i) {
      const Span span = table_.span(i);
      const Real weight = table_.weights(i)[0], value = in[i];
      Real* window = sums + (span.first - first_source_);
      for (int k = 0; k < span.count; ++k) window[k] = multiply_add(weight, value, window[k]);
    }
  }

  BandTable<Real> table_;
  Buffer<int> offsets_;  // [taps, targets], into sources_
  Buffer<Real> sources_, targets_;
  int first_source_ = 0, source_count_ = 0;
  bool scatters_ = false, spreads_ = false;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

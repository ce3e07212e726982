// A run of a band's outputs, evaluated once. Indices count from the start of the run.
#pragma once

#include <algorithm>

#include "core/resize/band.h"
#include "cpu/common/buffer.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// One output's weights.
template <typename Real>
struct Weights {
  const Real* first;
  int64_t step;
  bool interpolates = false;  // as in Band

  Real operator[](int64_t tap) const { return first[tap * step]; }
};

template <typename Real>
class BandTable {
  using Axis = resizing::Axis;
  using Filter = resizing::Filter;

 public:
  void fill(const resizing::Band& band, Span outputs) {
    if (!band.transposed) return fill_within(band.axis, outputs, {0, band.inputs()});
    interpolates_ = false;
    with_known_filter(band.axis, [&](const Axis axis) { transpose({axis, true}, outputs); });
  }

  // The forward band, less any taps outside `sources`.
  void fill_within(const Axis& given, Span targets, Span sources) {
    interpolates_ = resizing::Band{given, false}.interpolates();
    with_known_filter(given, [&](const Axis axis) { evaluate(axis, targets, sources); });
  }

  Span span(int index) const { return {firsts_[index], counts_[index]}; }
  Weights<Real> weights(int index) const { return {&weights_[index], step_, interpolates_}; }
  int size() const { return static_cast<int>(size_); }
  int taps() const { return taps_; }  // the widest span

  // The same by arrays. An output's weights past its count mean nothing.
  const int* firsts() const { return firsts_.data(); }
  const int* counts() const { return counts_.data(); }
  const Real* tap_weights(int tap) const { return &weights_[tap * step_]; }

 private:
  // With few rows the table is most of the work, so the plain filters get vector loops.
  template <typename Body>
  __attribute__((flatten, noinline)) static void with_known_filter(const Axis& axis,
                                                                   const Body& body) {
    const auto attempt = [&](Filter filter) {
      if (axis.filter != filter || axis.precise_scale > 0) return false;
      Axis known = axis;
      known.filter = filter, known.precise_scale = 0, known.totals = nullptr;
      body(known);
      return true;
    };
    if (!attempt(Filter::kLinear) && !attempt(Filter::kNearest) && !attempt(Filter::kBins) &&
        !attempt(Filter::kWindow))
      body(axis);
  }

  void evaluate(const Axis axis, const Span targets, const Span sources) {
    size_ = targets.count;
    int *firsts = firsts_.reserve(size_), *counts = counts_.reserve(size_), widest = 0;
    for (int i = 0; i < targets.count; ++i) {
      const Span taps = axis.taps(targets.first + i);
      const int first = std::max(taps.first, sources.first);
      const int count = std::min(taps.end(), sources.end()) - first;
      firsts[i] = first;
      counts[i] = count;
      widest = std::max(widest, count);
    }
    taps_ = widest;
    const int planes = is_flat(axis.filter) ? 1 : widest;
    step_ = is_flat(axis.filter) ? 0 : size_;
    Real* weights = weights_.reserve(size_ * planes);
    for (int k = 0; k < planes; ++k, weights += targets.count) {
      for (int i = 0; i < targets.count; ++i)
        weights[i] = axis.weight<Real>(targets.first + i, firsts[i] + std::min(k, counts[i] - 1));
    }
  }

  // One walk along the forward map is cheaper than a search for each output.
  void transpose(const resizing::Band band, const Span outputs) {
    const int64_t size = size_ = step_ = outputs.count;
    int *firsts = firsts_.reserve(size), *counts = counts_.reserve(size), widest = 0;
    Real* weights = weights_.reserve(size * band.reach(1));
    const int first = band.span(outputs.first).first, end = band.span(outputs.end() - 1).end();
    std::fill_n(counts, size, 0);
    for (int target = first; target < end; ++target) {
      const Span taps = band.axis.taps(target);
      const int last = std::min(taps.end(), outputs.end()) - outputs.first;
      for (int i = std::max(taps.first - outputs.first, 0); i < last; ++i) {
        weights[counts[i] * size + i] = band.axis.weight<Real>(target, outputs.first + i);
        firsts[i] = target - counts[i]++;
      }
    }
    for (int i = 0, reached = first; i < outputs.count; reached = span(i++).end()) {
      firsts[i] = counts[i] == 0 ? reached : firsts[i];
      widest = std::max(widest, counts[i]);
    }
    taps_ = widest;
  }

  Buffer<int, 1024> firsts_, counts_;
  Buffer<Real> weights_;  // [taps, size], or just [size] for a flat filter
  int64_t size_ = 0, step_ = 0;
  int taps_ = 0;
  bool interpolates_ = false;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

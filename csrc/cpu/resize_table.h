// A run of a band's outputs, evaluated once. Indices count from the start of the run.
#pragma once

#include <algorithm>

#include "core/resize_band.h"
#include "cpu/buffer.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename Real>
class BandTable {
  using Span = resizing::Span;
  using Filter = resizing::Filter;

 public:
  // With few rows this is most of the work, so the common filters get loops of their own.
  __attribute__((flatten, noinline)) void fill(resizing::Band band, Span outputs) {
    const auto fill_if = [&](Filter filter) {
      if (band.axis.filter != filter || band.axis.precise_scale > 0) return false;
      band.axis = {band.axis.sources, band.axis.targets, filter, band.axis.coordinates, false,
                   band.axis.scale};
      evaluate(band, outputs);
      return true;
    };
    if (!fill_if(Filter::kLinear) && !fill_if(Filter::kNearest)) evaluate(band, outputs);
  }

  Span span(int index) const { return spans_[index]; }
  const Real* weights(int index) const { return &weights_[index * pitch_]; }
  int taps() const { return taps_; }       // the widest span
  Span inputs() const { return inputs_; }  // all that the run reads

 private:
  void evaluate(const resizing::Band band, Span outputs) {
    const int64_t pitch = pitch_ = band.reach(1);
    Span* spans = spans_.reserve(outputs.count);
    Real* weights = weights_.reserve(outputs.count * pitch);
    const int first = band.span(outputs.first).first, end = band.span(outputs.end() - 1).end();
    inputs_ = {first, end - first};
    int widest = 0;
    if (band.transposed) {
      // One walk along the forward map is cheaper than a search for each output.
      std::fill_n(spans, outputs.count, Span{0, 0});
      for (int target = first; target < end; ++target) {
        const Span taps = band.axis.taps(target);
        for (int source = std::max(taps.first, outputs.first);
             source < std::min(taps.end(), outputs.end()); ++source) {
          Span& span = spans[source - outputs.first];
          weights[(source - outputs.first) * pitch + span.count] =
              band.axis.weight<Real>(target, source);
          span = {target - span.count, span.count + 1};
        }
      }
      for (int i = 0, reached = first; i < outputs.count; reached = spans[i++].end()) {
        spans[i].first = spans[i].count == 0 ? reached : spans[i].first;
        widest = std::max(widest, spans[i].count);
      }
    } else {
      for (int i = 0; i < outputs.count; ++i, weights += pitch) {
        const Span span = band.axis.taps(outputs.first + i);
        for (int k = 0; k < span.count; ++k)
          weights[k] = band.axis.weight<Real>(outputs.first + i, span.first + k);
        spans[i] = span;
        widest = std::max(widest, span.count);
      }
    }
    taps_ = widest;
  }

  Buffer<Span> spans_;
  Buffer<Real> weights_;
  int64_t pitch_ = 0;
  int taps_ = 0;
  Span inputs_{};
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

// The two passes of a separable resize: blending whole rows, and resampling along a row.
#pragma once

#include <algorithm>

#include "core/resize_band.h"
#include "cpu/buffer.h"
#include "cpu/resize_lone_row.h"
#include "cpu/resize_table.h"
#include "cpu/sideways.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// out[0:count] = the sum over k < taps of weights[k] * source(k)[0:count], in the order of k.
// Sources that are not in cache name how many bytes ahead to prefetch.
template <typename Source, typename Out, typename... Bytes>
GRADOPS_INLINE inline void blend(const Source& source, Weights<Accumulator<Out>> weights,
                                 int64_t taps, int64_t count, Out* out, Bytes... ahead) {
  using V = Vec<Out>;
  const auto read = [=](const auto* from, auto lanes) GRADOPS_INLINE {
    (prefetch_after(from, ahead), ...);
    return load_vec(from, lanes);
  };
  if (taps == 2) {
    const auto *first = source(0), *second = source(1);
    const V first_weight(weights[0]), second_weight(weights[1]);
    return for_each_vector<Out>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
      prefetch_after(out + at);
      const V sum = first_weight * read(first + at, lanes);
      store_vec(out + at, at::vec::fmadd(second_weight, read(second + at, lanes), sum), lanes);
    });
  }
  constexpr int kChains = 4;
  constexpr int64_t kStep = kLanes<Out>;
  int64_t done = 0;
  for (; done + kChains * kStep <= count; done += kChains * kStep) {
    std::array<V, kChains> sums{V(0), V(0), V(0), V(0)};
    for (int64_t k = 0; k < taps; ++k) {
      const auto* from = source(k) + done;
      const V weight(weights[k]);
      GRADOPS_UNROLL
      for (int i = 0; i < kChains; ++i) {
        sums[i] = at::vec::fmadd(weight, read(from + i * kStep, Full{}), sums[i]);
      }
    }
    GRADOPS_UNROLL
    for (int i = 0; i < kChains; ++i) {
      prefetch_after(out + done + i * kStep);
      store_vec(out + done + i * kStep, sums[i]);
    }
  }
  for_each_vector<Out>(done, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
    V sum(0);
    for (int64_t k = 0; k < taps; ++k) {
      sum = at::vec::fmadd(V(weights[k]), read(source(k) + at, lanes), sum);
    }
    store_vec(out + at, sum, lanes);
  });
}

// A pixel's taps along one axis, `step` elements apart.
template <typename Real>
struct Taps {
  Weights<Real> weights;
  int count;
  int64_t step;
};

// Both passes at once for one pixel of `count` channels, with the sums of first, then second.
template <typename In, typename Out, typename Real = Accumulator<Out>>
GRADOPS_INLINE inline void blend_twice(const In* in, const Taps<Real>& first,
                                       const Taps<Real>& second, int64_t count, Out* out) {
  using V = Vec<Out>;
  const auto make = [&]<int kVectors>(int64_t at) GRADOPS_INLINE {
    std::array<V, kVectors> sums, halves;
    GRADOPS_UNROLL
    for (V& sum : sums) sum = V(0);
    for (int j = 0; j < second.count; ++j) {
      GRADOPS_UNROLL
      for (V& half : halves) half = V(0);
      const In* from = in + at + j * second.step;
      for (int k = 0; k < first.count; ++k, from += first.step) {
        GRADOPS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          prefetch_after(from + i * kLanes<Out>);
          halves[i] =
              at::vec::fmadd(V(first.weights[k]), load_vec(from + i * kLanes<Out>), halves[i]);
        }
      }
      GRADOPS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        sums[i] = at::vec::fmadd(V(second.weights[j]), halves[i], sums[i]);
    }
    GRADOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      prefetch_after(out + at + i * kLanes<Out>);
      store_vec(out + at + i * kLanes<Out>, sums[i]);
    }
  };
  int64_t at = 0;
  for (; at + 4 * kLanes<Out> <= count; at += 4 * kLanes<Out>) make.template operator()<4>(at);
  for (; at < count; at += kLanes<Out>)
    make.template operator()<1>(std::min(at, count - kLanes<Out>));
}

// Resamples rows along their length, for one run of output columns.
//
// A pixel of many channels fills vectors by itself. With few channels, a strip of rows is turned on
// its side so that each lane holds one row: a tap is then a plain vector load at any ratio and any
// band width, where a gather would cost ten times as much.
template <typename Real>
class RowResampler {
 public:
  // `rows` is how many rows will follow, which decides whether strips repay their set-up.
  void plan(const resizing::Band& band, resizing::Span columns, int64_t inner, int64_t rows) {
    const int first = band.span(columns.first).first;
    inputs_ = {first, band.span(columns.end() - 1).end() - first};
    columns_ = columns.count;
    inner_ = inner;
    sideways_ = inner < kLanes<Real> && rows >= (inner == 1 ? 8 : kLanes<Real> / 4) &&
                input_width() <= kWidestStrip;
    if (!sideways_ && inner == 1) return lone_.plan(band, inputs_, columns);
    table_.fill(band, columns);
    if (sideways_) plan_strips();
  }

  // Null for a lone row of one channel, whose table is of another kind.
  const BandTable<Real>* table() const { return sideways_ || inner_ > 1 ? &table_ : nullptr; }
  int strip_rows() const { return sideways_ ? kLanes<Real> : 1; }
  int64_t input_offset() const { return inputs_.first * inner_; }
  int64_t input_width() const { return inputs_.count * inner_; }
  int64_t output_width() const { return columns_ * inner_; }

  // Resamples 1 to strip_rows() rows. `in` already points at input_offset().
  template <typename In, typename Out>
  void operator()(const In* in, int64_t in_pitch, Out* out, int64_t out_pitch, int rows) const {
    if (sideways_) {
      turn_sideways(in, in_pitch, rows, input_width(), strip_.data());
      resample_strip(out, out_pitch, rows);
    } else if (inner_ == 1) {
      lone_(in, out);
    } else {
      blend_pixels(in, out);
    }
  }

 private:
  static constexpr int64_t kWidestStrip = 1 << 16;

  struct Tap {
    int offset;  // into strip_
    Real weight;
  };

  // Every output gets the same number of taps. The spare ones read a column of zeros, since a zero
  // weight on a real pixel would spread its NaN.
  void plan_strips() {
    constexpr int kStep = kLanes<Real>;
    const int zeros = static_cast<int>(input_width() + kStep) * kStep;
    store_vec(strip_.reserve(zeros + kStep) + zeros, Vec<Real>(0));
    tap_pitch_ = std::max<int64_t>(output_width(), kStep);
    Tap* taps = taps_.reserve(tap_pitch_ * table_.taps());
    std::fill_n(taps, tap_pitch_ * table_.taps(), Tap{zeros, 0});
    const int inner = static_cast<int>(inner_);
    for (int x = 0; x < columns_; ++x) {
      const resizing::Span span = table_.span(x);
      const int first = span.first - inputs_.first;
      for (int k = 0; k < span.count; ++k) {
        Tap* pixel = taps + k * tap_pitch_ + x * inner_;
        const Real weight = table_.weights(x)[k];
        for (int c = 0; c < inner; ++c) pixel[c] = {((first + k) * inner + c) * kStep, weight};
      }
    }
  }

  template <typename Out>
  void resample_strip(Out* out, int64_t pitch, int rows) const {
    const Real* strip = strip_.data();
    for_each_vector<Real>(0, output_width(), [&](int64_t at, auto lanes) GRADOPS_INLINE {
      Block<Real> block;
      GRADOPS_UNROLL
      for (auto& sum : block) sum = Vec<Real>(0);
      const Tap* taps = &taps_[at];
      for (int k = table_.taps(); k > 0; --k, taps += tap_pitch_) {
        GRADOPS_UNROLL
        for (int i = 0; i < kLanes<Real>; ++i) {
          block[i] =
              at::vec::fmadd(Vec<Real>(taps[i].weight), load_vec(strip + taps[i].offset), block[i]);
        }
      }
      store_upright(block, out + at, pitch, rows, lanes);
    });
  }

  // Calls body(first input pixel, weights, taps, output pixel). The locals stay in registers, which
  // members cannot across a vector's store.
  template <typename In, typename Out, typename Body>
  GRADOPS_INLINE void for_each_pixel(const In* in, Out* out, const Body& body) const {
    const int64_t inner = inner_, origin = inputs_.first;
    const int *firsts = table_.firsts(), *counts = table_.counts();
    Weights<Real> weights = table_.weights(0);
    for (int x = 0, end = columns_; x < end; ++x, ++weights.first, out += inner)
      body(in + (firsts[x] - origin) * inner, weights, counts[x], out);
  }

  // Pixels of a few vectors, of which the last steps back over its neighbour.
  template <int kVectors, typename In, typename Out, typename Lanes>
  void blend_short_pixels(const In* in, Out* out, Lanes lanes) const {
    const int64_t inner = inner_, last = std::max<int64_t>(inner - kLanes<Real>, 0);
    const auto offset = [=](int i) { return i + 1 < kVectors ? i * kLanes<Real> : last; };
    for_each_pixel(in, out, [=](const In* pixel, auto weights, int taps, Out* to) GRADOPS_INLINE {
      std::array<Vec<Real>, kVectors> sums;
      sums.fill(Vec<Real>(0));
      for (int k = 0; k < taps; ++k, pixel += inner) {
        GRADOPS_UNROLL
        for (int i = 0; i < kVectors; ++i)
          sums[i] =
              at::vec::fmadd(Vec<Real>(weights[k]), load_vec(pixel + offset(i), lanes), sums[i]);
      }
      GRADOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        prefetch_after(to + offset(i));
        store_vec(to + offset(i), sums[i], lanes);
      }
    });
  }

  template <typename In, typename Out>
  void blend_pixels(const In* in, Out* out) const {
    const int64_t inner = inner_;
    if (inner < kLanes<Real>) return blend_short_pixels<1>(in, out, static_cast<int>(inner));
    if (inner == kLanes<Real>) return blend_short_pixels<1>(in, out, Full{});
    if (inner <= 2 * kLanes<Real>) return blend_short_pixels<2>(in, out, Full{});
    if (inner <= 3 * kLanes<Real>) return blend_short_pixels<3>(in, out, Full{});
    if (inner <= 4 * kLanes<Real>) return blend_short_pixels<4>(in, out, Full{});
    for_each_pixel(in, out, [=](const In* pixel, auto weights, int taps, Out* to) GRADOPS_INLINE {
      blend([=](int k) { return pixel + k * inner; }, weights, taps, inner, to);
    });
  }

  resizing::Span inputs_{};
  LoneRow<Real> lone_;
  BandTable<Real> table_;
  Buffer<Real, 4096> strip_;  // [input_width, lanes], then padding and the column of zeros
  Buffer<Tap> taps_;          // [taps, tap_pitch_]
  int64_t tap_pitch_ = 0;
  int64_t inner_ = 0;
  int columns_ = 0;
  bool sideways_ = false;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

// The pass of a separable resize that runs along the rows.
#pragma once

#include <algorithm>

#include "core/resize/band.h"
#include "cpu/common/buffer.h"
#include "cpu/common/sideways.h"
#include "cpu/resize/blend.h"
#include "cpu/resize/lone_row.h"
#include "cpu/resize/table.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// Resamples rows along their length, for one run of output columns.
//
// A pixel of many channels fills vectors by itself. With few channels, a strip of rows is turned on
// its side so that each lane holds one row: a tap is then a plain vector load at any ratio and any
// band width, where a gather would cost ten times as much.
template <typename Real>
class RowResampler {
 public:
  // `rows` is how many rows will follow, which decides whether strips repay their set-up.
  void plan(const resizing::Band& band, Span columns, int64_t inner, int64_t rows) {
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

  // Every output gets the same number of taps. Those of weight zero read a column of zeros, since a
  // real pixel would spread its NaN.
  void plan_strips() {
    constexpr int kStep = kLanes<Real>;
    const int zeros = static_cast<int>(input_width() + kStep) * kStep;
    store_vec(strip_.reserve(zeros + kStep) + zeros, Vec<Real>(0));
    tap_pitch_ = std::max<int64_t>(output_width(), kStep);
    Tap* taps = taps_.reserve(tap_pitch_ * table_.taps());
    std::fill_n(taps, tap_pitch_ * table_.taps(), Tap{zeros, 0});
    const int inner = static_cast<int>(inner_);
    for (int x = 0; x < columns_; ++x) {
      const Span span = table_.span(x);
      const int first = span.first - inputs_.first;
      for (int k = 0; k < span.count; ++k) {
        Tap* pixel = taps + k * tap_pitch_ + x * inner_;
        const Real weight = table_.weights(x)[k];
        if (weight == 0) continue;
        for (int c = 0; c < inner; ++c) pixel[c] = {((first + k) * inner + c) * kStep, weight};
      }
    }
  }

  template <typename Out>
  void resample_strip(Out* out, int64_t pitch, int rows) const {
    const Real* strip = strip_.data();
    const bool interpolates = table_.weights(0).interpolates && table_.taps() == 2;
    for_each_vector<Real>(0, output_width(), [&](int64_t at, auto lanes) GRADOPS_INLINE {
      using V = Vec<Real>;
      Block<Real> block;
      const Tap* taps = &taps_[at];
      if (interpolates) {
        const Tap* seconds = taps + tap_pitch_;
        GRADOPS_UNROLL
        for (int i = 0; i < kLanes<Real>; ++i) {
          const V a = load_vec(strip + taps[i].offset), b = load_vec(strip + seconds[i].offset);
          block[i] =
              unless_equal(at::vec::fmadd(V(seconds[i].weight), b, V(taps[i].weight) * a), a, b);
        }
      } else {
        GRADOPS_UNROLL
        for (auto& sum : block) sum = V(0);
        for (int k = table_.taps(); k > 0; --k, taps += tap_pitch_) {
          GRADOPS_UNROLL
          for (int i = 0; i < kLanes<Real>; ++i) {
            block[i] =
                at::vec::fmadd(V(taps[i].weight), load_vec(strip + taps[i].offset), block[i]);
          }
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
      const auto sums = sum_taps<kVectors>(weights, taps, [=](int64_t k) GRADOPS_INLINE {
        return make_vectors<Real, kVectors>(
            [=](int i) GRADOPS_INLINE { return load_vec(pixel + k * inner + offset(i), lanes); });
      });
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

  Span inputs_{};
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

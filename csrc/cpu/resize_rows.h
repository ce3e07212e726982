// The two passes of a separable resize: blending whole rows, and resampling along a row.
#pragma once

#include <algorithm>

#include "core/resize_band.h"
#include "cpu/buffer.h"
#include "cpu/resize_table.h"
#include "cpu/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// out[0:count] = the sum over k < taps of weights[k] * source(k)[0:count], in the order of k.
template <typename Source, typename Out>
GRADOPS_INLINE inline void blend(const Source& source, Weights<Accumulator<Out>> weights,
                                 int64_t taps, int64_t count, Out* out) {
  using V = Vec<Out>;
  if (taps == 2) {
    const auto *first = source(0), *second = source(1);
    const V first_weight(weights[0]), second_weight(weights[1]);
    return for_each_vector<Out>(0, count, [&](int64_t at, auto lanes) GRADOPS_INLINE {
      prefetch_after(out + at);
      const V sum = first_weight * load_vec(first + at, lanes);
      store_vec(out + at, at::vec::fmadd(second_weight, load_vec(second + at, lanes), sum), lanes);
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
        sums[i] = at::vec::fmadd(weight, load_vec(from + i * kStep), sums[i]);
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
      sum = at::vec::fmadd(V(weights[k]), load_vec(source(k) + at, lanes), sum);
    }
    store_vec(out + at, sum, lanes);
  });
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
    first_column_ = columns.first;
    inner_ = inner;
    sideways_ = inner < kLanes<Real> && rows * (inner == 1 ? 2 : 4) >= kLanes<Real> && input_width() <= kWidestStrip;
    scatters_ = !sideways_ && inner == 1 && band.transposed;
    scatters_ ? table_.fill_within(band.axis, inputs_, columns) : table_.fill(band, columns);
    if (sideways_) return plan_strips();
    if (inner == 1) strip_.reserve(columns.count + kDiscards);
  }

  int strip_rows() const { return sideways_ ? kLanes<Real> : 1; }
  int64_t input_offset() const { return inputs_.first * inner_; }
  int64_t input_width() const { return inputs_.count * inner_; }
  int64_t output_width() const { return columns_ * inner_; }

  // Resamples 1 to strip_rows() rows. `in` already points at input_offset().
  template <typename In, typename Out>
  void operator()(const In* in, int64_t in_pitch, Out* out, int64_t out_pitch, int rows) const {
    if (sideways_) {
      turn_strip(in, in_pitch, rows);
      resample_strip(out, out_pitch, rows);
    } else if (scatters_) {
      scatter_row(in, out);
    } else if (inner_ == 1) {
      gather_row(in, out);
    } else {
      blend_pixels(in, out);
    }
  }

 private:
  static constexpr int64_t kWidestStrip = 1 << 16;
  static constexpr int kDiscards = 16, kFewTaps = 8;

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

  template <typename In>
  void turn_strip(const In* in, int64_t pitch, int rows) const {
    Real* strip = strip_.data();
    for_each_vector<Real>(0, input_width(), [&](int64_t at, auto lanes) GRADOPS_INLINE {
      Block<Real> block;
      const In* from = in + at;
      GRADOPS_UNROLL
      for (int r = 0; r < kLanes<Real>; ++r) {
        block[r] = load_vec(from, lanes);
        from += r + 1 < rows ? pitch : 0;
      }
      transpose<Real>(block);
      GRADOPS_UNROLL
      for (int i = 0; i < kLanes<Real>; ++i) store_vec(strip + (at + i) * kLanes<Real>, block[i]);
    });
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
      transpose<Real>(block);
      GRADOPS_UNROLL
      for (int r = 0; r < kLanes<Real>; ++r) {
        if (r < rows) store_vec(out + r * pitch + at, block[r], lanes);
      }
    });
  }

  template <typename In, typename Out>
  void blend_pixels(const In* in, Out* out) const {
    const int64_t inner = inner_;
    for (int x = 0; x < columns_; ++x, out += inner) {
      const resizing::Span span = table_.span(x);
      const In* pixel = in + (span.first - inputs_.first) * inner;
      blend([=](int k) { return pixel + k * inner; }, table_.weights(x), span.count, inner, out);
    }
  }

  template <typename In, typename Out>
  void gather_row(const In* in, Out* out) const {
    Real* __restrict sums = strip_.data();
    const int *firsts = table_.firsts(), *counts = table_.counts();
    const int columns = columns_, origin = inputs_.first;
    std::fill_n(sums, columns, Real{0});
    if (table_.taps() > kFewTaps) {
      for (int x = 0; x < columns; ++x) {
        for (int k = 0; k < counts[x]; ++k)
          sums[x] = multiply_add<Real>(table_.weights(x)[k], in[firsts[x] - origin + k], sums[x]);
      }
      return store_sums(out);
    }
    for (int k = 0; k < table_.taps(); ++k) {
      const Real* weights = table_.tap_weights(k);
      for (int x = 0; x < columns; ++x) {
        const Real value = in[firsts[x] - origin + std::min(k, counts[x] - 1)];
        sums[x] = multiply_add<Real>(weights[x], k < counts[x] ? value : 0, sums[x]);
      }
    }
    store_sums(out);
  }

  // A lone row of a gradient follows the forward band, whose table is quicker to make. From the
  // last tap to the first, each output meets its inputs in their order, as on the other paths.
  template <typename In, typename Out>
  void scatter_row(const In* in, Out* out) const {
    Real* __restrict sums = strip_.data();
    const int *firsts = table_.firsts(), *counts = table_.counts();
    const int columns = columns_, origin = first_column_;
    std::fill_n(sums, columns + kDiscards, Real{0});
    for (int k = table_.taps() - 1; k >= 0; --k) {
      const Real* weights = table_.tap_weights(k);
      for (int i = 0, end = table_.size(); i < end; ++i) {
        const int wanted = firsts[i] - origin + k, discard = columns + (i & (kDiscards - 1));
        Real& sum = sums[k < counts[i] ? wanted : discard];
        sum = multiply_add<Real>(weights[i], in[i], sum);
      }
    }
    store_sums(out);
  }

  template <typename Out>
  void store_sums(Out* out) const {
    const Real* sums = strip_.data();
    for_each_vector<Real>(0, columns_, [&](int64_t at, auto lanes) GRADOPS_INLINE {
      store_vec(out + at, load_vec(sums + at, lanes), lanes);
    });
  }

  resizing::Span inputs_{};
  BandTable<Real> table_;
  Buffer<Real, 4096> strip_;  // [input_width, lanes], padding and zeros; or one row's sums
  Buffer<Tap> taps_;          // [taps, tap_pitch_]
  int64_t tap_pitch_ = 0;
  int64_t inner_ = 0;
  int first_column_ = 0, columns_ = 0;
  bool sideways_ = false, scatters_ = false;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

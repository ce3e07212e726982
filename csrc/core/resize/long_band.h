// The jobs for one axis whose outputs each have many taps, or dilated ones.
//
// A float32 sum drifts with its length, and Separable's tables grow with outputs times taps. So
// such an axis gets a pass of its own, which adds short runs of taps into float64, and whose table
// grows only with the axis.
#pragma once

#include "core/common/backend.h"
#include "core/resize/band.h"

namespace torch_gradops::resizing {

// How many terms are added in float32 before their sum moves to float64.
inline constexpr int kRunTaps = 32;

// Evaluates a band. Output i is the sum of its weighted taps, over its divisor.
struct LongTable {
  enum class Weighing : uint8_t {
    kNone,     // every weight is one
    kByInput,  // [inputs]: the gradient of a mean, where all outputs weigh an input alike
    kByTap,    // [outputs, taps]
  };

  LongTable(const Band& band, bool float64, backend::Scratch& scratch)
      : band(band),
        float64(float64),
        taps(ceil_div(band.reach(1), band.input_step())),
        step(band.input_step()),
        weighing(!is_flat(band.axis.filter)                                ? Weighing::kByTap
                 : band.transposed && band.axis.filter != Filter::kNearest ? Weighing::kByInput
                                                                           : Weighing::kNone),
        spans(scratch.take<Span>(band.outputs())) {
    if (weighing == Weighing::kNone) return;
    const int64_t count =
        weighing == Weighing::kByTap ? int64_t{band.outputs()} * taps : band.inputs();
    weights = scratch.take<std::byte>(count * (float64 ? sizeof(double) : sizeof(float)));
  }

  // The table is made in rows: one for each output, and with kByInput one for each input too.
  GRADOPS_HOST_DEVICE int rows() const {
    return std::max(band.outputs(), weighing == Weighing::kByInput ? band.inputs() : 0);
  }

  // Makes one of `shares` equal shares of a row.
  template <typename Real>
  GRADOPS_HOST_DEVICE void make(int row, int share, int shares) const {
    if (weighing == Weighing::kByInput && row < band.inputs() && share == 0)
      static_cast<Real*>(weights)[row] = band.weight<Real>(0, row);
    if (row >= band.outputs()) return;
    const Span span = band.span(row);
    if (share == 0) spans[row] = span;
    if (weighing != Weighing::kByTap) return;
    for (int tap = share; tap < span.count; tap += shares)
      weights_of<Real>(row, span)[tap] = band.weight<Real>(row, span.first + tap);
  }

  // From an output's first tap on, or null for kNone.
  template <typename Real>
  GRADOPS_HOST_DEVICE Real* weights_of(int output, Span span) const {
    if (weighing == Weighing::kNone) return nullptr;
    return static_cast<Real*>(weights) +
           (weighing == Weighing::kByTap ? int64_t{output} * taps : span.first);
  }

  GRADOPS_HOST_DEVICE double divisor(int output, Span span) const {
    return weighing == Weighing::kNone && !band.transposed ? band.axis.terms(output, span) : 1;
  }

  Band band;
  bool float64;  // the weights' type
  int taps;      // no output has more
  int step;      // between an output's inputs, and so between their weights
  Weighing weighing;
  Span* spans;
  void* weights = nullptr;
};
GRADOPS_DECLARE_KERNEL(LongTable);

// Turns dense [outer, inputs, inner] into [outer, outputs, inner] accumulators.
struct LongBand {
  const void* input;
  void* output;
  Dtype dtype;  // of the input
  int64_t outer;
  int64_t inner;
  LongTable table;  // already made
  backend::Scratch* scratch;

  GRADOPS_HOST_DEVICE int64_t output_elements() const {
    return outer * table.band.outputs() * inner;
  }

  // Into how many pieces each output's taps are cut, so that a few outputs of `lanes` channels
  // each still make `enough_tasks`. The sizes alone decide, so the bits repeat.
  int pieces(int64_t lanes, int64_t enough_tasks) const {
    constexpr int64_t kLeastPieceElements = 16384;
    const int64_t tasks = outer * table.band.outputs() * ceil_div(inner, lanes);
    const int64_t most = table.taps * std::min(inner, lanes) / kLeastPieceElements;
    return static_cast<int>(std::max<int64_t>(std::min(enough_tasks / tasks, most), 1));
  }

  // One piece's taps, counted from the output's first.
  GRADOPS_HOST_DEVICE static Span piece_of(Span span, int piece, int pieces) {
    if (pieces == 1) return {0, span.count};
    const int length = ceil_div(span.count, pieces), first = std::min(piece * length, span.count);
    return {first, std::min(length, span.count - first)};
  }

  // Makes one output element from `partials`, which are [pieces, output_elements].
  template <typename Real>
  GRADOPS_HOST_DEVICE void add_pieces(const double* partials, int pieces, int64_t element) const {
    double sum = 0;
    for (int piece = 0; piece < pieces; ++piece)
      sum += partials[piece * output_elements() + element];
    static_cast<Real*>(output)[element] = static_cast<Real>(sum);
  }
};
GRADOPS_DECLARE_KERNEL(LongBand);

}  // namespace torch_gradops::resizing

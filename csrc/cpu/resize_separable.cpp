// The separable resize on the CPU: splits the image into tiles and orders the two passes.
//
// Resampling along a row costs more than blending rows, so it runs on whichever side has fewer
// rows, and the half-done rows stay in cache. Every path sums its taps in the same order, so the
// bits depend on neither the tiling nor the layout.
#include <bit>

#include "core/resize.h"
#include "cpu/parallel.h"
#include "cpu/resize_rows.h"
#include "cpu/target.h"

namespace torch_gradops::resize {
namespace {

using namespace cpu;

constexpr int64_t kTileElements = 4096;  // along a row
constexpr int64_t kTileRows = 256;       // enough to repay planning a tile's columns

// Rows are numbered through all planes, so that small planes share a strip.
struct RowCursor {
  RowCursor(const Band& y, int64_t row)
      : inputs(y.inputs()),
        outputs(y.outputs()),
        plane_start(row / outputs * inputs),
        index(static_cast<int>(row % outputs)) {}

  void advance() {
    if (++index < outputs) return;
    index = 0;
    plane_start += inputs;
  }

  int inputs, outputs;
  int64_t plane_start;  // the plane's first input row
  int index;            // the output row within the plane
};

// One thread's state.
template <typename In, typename Out>
class TileWorker {
 public:
  using Real = Accumulator<Out>;

  TileWorker(const Separable& job, const BandTable<Real>& y)
      : job_(job),
        y_(y),
        in_pitch_(job.x.inputs() * job.inner),
        out_pitch_(job.x.outputs() * job.inner) {}

  void operator()(int64_t begin, int64_t end, Span columns) {
    const bool grows = job_.y.outputs() > job_.y.inputs();
    const int64_t rows = grows ? input_rows_end(end) - input_rows_begin(begin) : end - begin;
    across_.plan(job_.x, columns, job_.inner, rows);
    const In* in = static_cast<const In*>(job_.input) + across_.input_offset();
    Out* out = static_cast<Out*>(job_.output) + begin * out_pitch_ + columns.first * job_.inner;
    grows ? resample_then_blend(in, out, begin, end) : blend_then_resample(in, out, begin, end);
  }

 private:
  int64_t input_rows_begin(int64_t begin) const {
    const RowCursor row(job_.y, begin);
    return row.plane_start + y_.span(row.index).first;
  }

  int64_t input_rows_end(int64_t end) const {
    const RowCursor row(job_.y, end - 1);
    return row.plane_start + y_.span(row.index).end();
  }

  // An odd number of vectors keeps a strip's rows out of each other's cache sets.
  static int64_t scratch_pitch(int64_t width) {
    return (ceil_div<int64_t>(width, kLanes<Real>) | 1) * kLanes<Real>;
  }

  void blend_then_resample(const In* in, Out* out, int64_t begin, int64_t end) {
    const int64_t width = across_.input_width(), pitch = scratch_pitch(width), step = in_pitch_;
    const int strip = across_.strip_rows();
    Real* blended = scratch_.reserve(strip * pitch);
    RowCursor row(job_.y, begin);
    for (; begin < end; begin += strip, out += strip * out_pitch_) {
      const int rows = static_cast<int>(std::min<int64_t>(strip, end - begin));
      for (int r = 0; r < rows; ++r, row.advance()) {
        const Span span = y_.span(row.index);
        const In* first = in + (row.plane_start + span.first) * step;
        blend([=](int k) { return first + k * step; }, y_.weights(row.index), span.count, width,
              blended + r * pitch);
      }
      across_(blended, pitch, out, out_pitch_, rows);
    }
  }

  void resample_then_blend(const In* in, Out* out, int64_t begin, int64_t end) {
    const int64_t width = across_.output_width(), pitch = scratch_pitch(width);
    const int strip = across_.strip_rows();
    const int64_t slots = std::bit_ceil<unsigned>(strip + std::max(y_.taps(), 1) - 1);
    Real* ring = scratch_.reserve(slots * pitch);
    const auto slot = [=](int64_t row) { return ring + (row & (slots - 1)) * pitch; };
    const int64_t origin = input_rows_begin(begin), needed = input_rows_end(end) - origin;
    int64_t ready = 0;
    for (RowCursor row(job_.y, begin); begin < end; ++begin, row.advance(), out += out_pitch_) {
      const Span span = y_.span(row.index);
      const int64_t first = row.plane_start + span.first - origin;
      for (; ready < first + span.count; ready += strip) {
        const int rows = static_cast<int>(std::min<int64_t>(strip, needed - ready));
        across_(in + (origin + ready) * in_pitch_, in_pitch_, slot(ready), pitch, rows);
      }
      blend([=](int k) { return slot(first + k); }, y_.weights(row.index), span.count, width, out);
    }
  }

  const Separable& job_;
  const BandTable<Real>& y_;
  int64_t in_pitch_, out_pitch_;
  RowResampler<Real> across_;
  Buffer<Real, 8192> scratch_;
};

template <typename In, typename Out>
void run_typed(const Separable& job) {
  BandTable<Accumulator<Out>> y;
  y.fill(job.y, {0, job.y.outputs()});

  const int64_t width = job.x.outputs(), rows = job.outer * job.y.outputs();
  const int64_t longer_row = std::max<int64_t>(job.x.inputs(), width) * job.inner;
  const int64_t threads =
      threads_for(job.outer * std::max(job.y.inputs(), job.y.outputs()) * longer_row);
  // Neighbouring tiles both read their common taps, so a tile spans several outputs.
  const int64_t tile_width = std::max<int64_t>(ceil_div(width, ceil_div(longer_row, kTileElements)),
                                               std::min<int64_t>(width, 8));
  const int64_t tiles_x = ceil_div(width, tile_width);
  const int64_t wanted_y = tiles_x == 1 ? 1 : ceil_div(rows, kTileRows);
  const int64_t tiles_y =
      wanted_y * tiles_x >= 8 * threads ? wanted_y : std::min(round_up(wanted_y, threads), rows);

  parallel_for(tiles_y * tiles_x, threads, [&](int64_t begin, int64_t end) {
    TileWorker<In, Out> worker(job, y);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t band = tile / tiles_x, first = tile % tiles_x * tile_width;
      const Span columns{static_cast<int>(first),
                         static_cast<int>(std::min(tile_width, width - first))};
      worker(rows * band / tiles_y, rows * (band + 1) / tiles_y, columns);
    }
  });
}

}  // namespace

void run(cpu::Target, const Separable& job) {
  if (job.dtype == Dtype::kUInt8) return run_typed<uint8_t, float>(job);
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) { run_typed<T, T>(job); });
}

}  // namespace torch_gradops::resize

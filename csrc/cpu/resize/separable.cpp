// The separable resize on the CPU: splits the image into tiles and orders the two passes.
//
// Resampling along a row costs more than blending rows, so it runs on whichever side has fewer
// rows, and the half-done rows stay in cache. Every path sums its taps in the same order, so the
// bits depend on neither the tiling nor the layout.
#include <bit>

#include "core/resize/jobs.h"
#include "cpu/common/parallel.h"
#include "cpu/common/target.h"
#include "cpu/resize/rows.h"
#include "cpu/resize/thresholds.h"

namespace torch_gradops::resizing {
namespace {

using namespace cpu;

// Rows are numbered through all output planes, so that small planes share a strip. In a volume, an
// input row means that row already blended along the depth.
struct RowCursor {
  RowCursor(const Band& y, int64_t row)
      : inputs(y.inputs()),
        outputs(y.outputs()),
        plane(row / outputs),
        index(static_cast<int>(row % outputs)) {}

  int64_t plane_start() const { return plane * inputs; }  // the plane's first input row

  void advance() {
    if (++index == outputs) index = 0, ++plane;
  }

  int inputs, outputs;
  int64_t plane;
  int index;  // the output row within the plane
};

// Most rows of a reduction's gradient are zeros. One long memset need not read what it overwrites.
template <typename T>
class ZeroFiller {
 public:
  void add(T* from, int64_t count) {
    if (from != end_) flush(), begin_ = from;
    end_ = from + count;
  }

  void flush() {
    if (begin_ != end_) std::memset(static_cast<void*>(begin_), 0, (end_ - begin_) * sizeof(T));
    begin_ = end_;
  }

 private:
  T *begin_ = nullptr, *end_ = nullptr;
};

// One thread's state.
template <typename In, typename Out>
class TileWorker {
 public:
  using Real = Accumulator<Out>;

  TileWorker(const Separable& job, const BandTable<Real>& z, const BandTable<Real>& y)
      : job_(job),
        z_(z),
        y_(y),
        flat_(job.z.inputs() == 1 && job.z.outputs() == 1),
        in_pitch_(job.x.inputs() * job.inner),
        out_pitch_(job.x.outputs() * job.inner),
        ahead_(bytes_ahead()) {}

  // Chooses the output rows [begin, end), and their columns.
  void plan(int64_t begin, int64_t end, Span columns) {
    begin_ = begin, end_ = end, first_column_ = columns.first;
    const int64_t rows = grows() ? input_rows_end(end) - input_rows_begin(begin) : end - begin;
    across_.plan(job_.x, columns, job_.inner, rows);
  }

  void run() {
    const In* in = static_cast<const In*>(job_.input) + across_.input_offset();
    Out* out = static_cast<Out*>(job_.output) + begin_ * out_pitch_ + first_column_ * job_.inner;
    if (shares_no_sums()) return pixel_by_pixel(in, out, begin_, end_);
    grows() ? resample_then_blend(in, out, begin_, end_)
            : blend_then_resample(in, out, begin_, end_);
  }

 private:
  bool grows() const { return job_.y.outputs() > job_.y.inputs(); }

  // The processor cannot follow a few short rows that are read side by side, so they prefetch those
  // of a later output row. Long rows prefetch along themselves.
  int64_t bytes_ahead() const {
    const int64_t row = in_pitch_ * sizeof(In);
    if (row > 8192) return 1536;
    return round_up<int64_t>(6144, row * std::max(job_.y.inputs() / job_.y.outputs(), 1));
  }

  int64_t input_rows_begin(int64_t begin) const {
    const RowCursor row(job_.y, begin);
    return row.plane_start() + y_.span(row.index).first;
  }

  int64_t input_rows_end(int64_t end) const {
    const RowCursor row(job_.y, end - 1);
    return row.plane_start() + y_.span(row.index).end();
  }

  // An odd number of vectors keeps a strip's rows out of each other's cache sets.
  static int64_t scratch_pitch(int64_t width) {
    return (ceil_div<int64_t>(width, kLanes<Real>) | 1) * kLanes<Real>;
  }

  // Blends rows `span` of every input plane that an output plane reads.
  void blend_volume(const In* in, int64_t plane, Span span, Weights<Real> weights, Real* out) {
    const int depth = static_cast<int>(plane % job_.z.outputs());
    const Span planes = z_.span(depth);
    const int64_t first_plane = plane / job_.z.outputs() * job_.z.inputs() + planes.first;
    const int64_t taps = int64_t{planes.count} * span.count;
    const In** rows = tap_rows_.reserve(taps);
    Real* products = tap_weights_.reserve(taps);
    for (int64_t i = 0, tap = 0; i < planes.count; ++i) {
      for (int j = 0; j < span.count; ++j, ++tap) {
        rows[tap] = in + ((first_plane + i) * job_.y.inputs() + span.first + j) * in_pitch_;
        products[tap] = z_.weights(depth)[i] * weights[j];
      }
    }
    blend([=](int64_t k) { return rows[k]; }, {products, 1}, taps, across_.input_width(), out,
          ahead_);
  }

  void resample_input_rows(const In* in, int64_t first, int rows, Real* out, int64_t out_pitch) {
    if (flat_) return across_(in + first * in_pitch_, in_pitch_, out, out_pitch, rows);
    const int64_t pitch = scratch_pitch(across_.input_width()), height = job_.y.inputs();
    Real* strip = depth_strip_.reserve(rows * pitch);
    const Real one = 1;
    for (int r = 0; r < rows; ++r) {
      blend_volume(in, (first + r) / height, {static_cast<int>((first + r) % height), 1}, {&one, 1},
                   strip + r * pitch);
    }
    across_(strip, pitch, out, out_pitch, rows);
  }

  // Whether half-done rows would save no work, as when windows do not overlap.
  bool shares_no_sums() const {
    if (!flat_ || job_.inner < 2 * kLanes<Real>) return false;
    const BandTable<Real>& x = *across_.table();
    return grows() ? x.taps() == 1 && y_.taps() == 1
                   : int64_t{x.taps()} * x.size() * job_.inner <= across_.input_width();
  }

  void pixel_by_pixel(const In* in, Out* out, int64_t begin, int64_t end) {
    const BandTable<Real>& x = *across_.table();
    const bool along_first = grows();
    const int64_t inner = job_.inner;
    ZeroFiller<Out> zeros;
    for (RowCursor row(job_.y, begin); begin < end; ++begin, row.advance(), out += out_pitch_) {
      const Span rows = y_.span(row.index);
      if (rows.count == 0) {
        zeros.add(out, across_.output_width());
        continue;
      }
      const PixelTaps<Real> down{y_.weights(row.index), rows.count, in_pitch_};
      const In* top = in + (row.plane_start() + rows.first) * in_pitch_;
      for (int i = 0; i < x.size(); ++i) {
        const PixelTaps<Real> along{x.weights(i), x.span(i).count, inner};
        blend_twice(top + (x.span(i).first - x.span(0).first) * inner, along_first ? along : down,
                    along_first ? down : along, inner, out + i * inner);
      }
    }
    zeros.flush();
  }

  void resample_only(const In* in, Out* out, int64_t begin, int64_t end) {
    for (const int strip = across_.strip_rows(); begin < end;
         begin += strip, out += strip * out_pitch_) {
      across_(in + begin * in_pitch_, in_pitch_, out, out_pitch_,
              static_cast<int>(std::min<int64_t>(strip, end - begin)));
    }
  }

  void blend_then_resample(const In* in, Out* out, int64_t begin, int64_t end) {
    const int64_t width = across_.input_width(), pitch = scratch_pitch(width), step = in_pitch_;
    const int strip = across_.strip_rows();
    if (flat_ && job_.y.inputs() == 1 && job_.y.outputs() == 1)
      return resample_only(in, out, begin, end);
    Real* blended = scratch_.reserve(strip * pitch);
    RowCursor row(job_.y, begin);
    for (; begin < end; begin += strip, out += strip * out_pitch_) {
      const int rows = static_cast<int>(std::min<int64_t>(strip, end - begin));
      for (int r = 0; r < rows; ++r, row.advance()) {
        const Span span = y_.span(row.index);
        if (!flat_) {
          blend_volume(in, row.plane, span, y_.weights(row.index), blended + r * pitch);
          continue;
        }
        const In* first = in + (row.plane_start() + span.first) * step;
        blend([=](int k) { return first + k * step; }, y_.weights(row.index), span.count, width,
              blended + r * pitch, ahead_);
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
    ZeroFiller<Out> zeros;
    int64_t ready = 0;
    for (RowCursor row(job_.y, begin); begin < end; ++begin, row.advance(), out += out_pitch_) {
      const Span span = y_.span(row.index);
      if (span.count == 0 || (!flat_ && z_.span(row.plane % job_.z.outputs()).count == 0)) {
        zeros.add(out, width);
        continue;
      }
      zeros.flush();
      const int64_t first = row.plane_start() + span.first - origin;
      for (ready = std::max(ready, first & -int64_t{strip}); ready < first + span.count;
           ready += strip) {
        const int rows = static_cast<int>(std::min<int64_t>(strip, needed - ready));
        resample_input_rows(in, origin + ready, rows, slot(ready), pitch);
      }
      blend([=](int k) { return slot(first + k); }, y_.weights(row.index), span.count, width, out);
    }
    zeros.flush();
  }

  const Separable& job_;
  const BandTable<Real>&z_, &y_;
  bool flat_;
  int64_t in_pitch_, out_pitch_, ahead_;
  int64_t begin_ = 0, end_ = 0, first_column_ = 0;
  RowResampler<Real> across_;
  Buffer<Real, 8192> scratch_;
  Buffer<Real> depth_strip_, tap_weights_;
  Buffer<const In*> tap_rows_;
};

template <typename In, typename Out, typename Real = Accumulator<Out>>
void run_tiles(const Separable& job, const BandTable<Real>& z, const BandTable<Real>& y) {
  const int64_t width = job.x.outputs(), rows = job.planes() * job.y.outputs();
  const int64_t longer_row = std::max<int64_t>(job.x.inputs(), width) * job.inner;
  const int64_t threads = threads_for(job.outer * std::max(job.z.inputs(), job.z.outputs()) *
                                      std::max(job.y.inputs(), job.y.outputs()) * longer_row);
  // Wide pixels are quick to plan, and under a narrow band few of their rows are held at once.
  const bool wide = job.inner >= 32;
  const int64_t by_length = ceil_div(longer_row, kTileElements * (wide && y.taps() <= 2 ? 2 : 1));
  // Each tile plans its own columns, so a few long rows are shared out by columns alone.
  const bool by_columns = !wide && rows <= kTileRows && longer_row >= threads * kTileElements / 4;
  const int64_t wanted_x = by_columns ? round_up(by_length, threads) : by_length;
  // Neighbouring tiles both read their common taps, so a tile spans several outputs.
  const int64_t tile_width =
      std::max<int64_t>(ceil_div(width, wanted_x), std::min<int64_t>(width, 8));
  const int64_t tiles_x = ceil_div(width, tile_width);
  const int64_t wanted_y = tiles_x == 1 ? 1 : ceil_div(rows, kTileRows);
  const int64_t tiles = wanted_y * tiles_x;
  const int64_t tiles_y = tiles >= 8 * threads || tiles % threads == 0
                              ? wanted_y
                              : std::min(round_up(wanted_y, threads), rows);

  parallel_for(tiles_y * tiles_x, threads, [&](int64_t begin, int64_t end) {
    TileWorker<In, Out> worker(job, z, y);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t band = tile / tiles_x, first = tile % tiles_x * tile_width;
      const Span columns{static_cast<int>(first),
                         static_cast<int>(std::min(tile_width, width - first))};
      worker.plan(rows * band / tiles_y, rows * (band + 1) / tiles_y, columns);
      worker.run();
    }
  });
}

// Sideways, a vector of planes are the channels of one image.
template <typename In, typename Out, typename Real = Accumulator<Out>>
void run_sideways(const Separable& job, const BandTable<Real>& z, const BandTable<Real>& y) {
  const int64_t in_size = job.input_elements(), out_size = job.output_elements();
  share_sideways<Real>(job.outer, in_size + out_size, [&](const auto& for_each_group) {
    const SidewaysPlanes<Real> in(in_size), out(out_size);
    Separable turned = job;
    turned.input = in.data(), turned.output = out.data();
    turned.outer = 1, turned.inner *= kLanes<Real>;
    TileWorker<Real, Real> worker(turned, z, y);
    worker.plan(0, turned.planes() * job.y.outputs(), {0, job.x.outputs()});
    for_each_group([&](int64_t first, int count) {
      in.read(static_cast<const In*>(job.input) + first * in_size, count);
      worker.run();
      out.write(static_cast<Out*>(job.output) + first * out_size, count);
    });
  });
}

template <typename In, typename Out>
void run_typed(const Separable& job) {
  BandTable<Accumulator<Out>> z, y;
  z.fill(job.z, {0, job.z.outputs()});
  y.fill(job.y, {0, job.y.outputs()});
  const int64_t row = std::max(job.x.inputs(), job.x.outputs()) * job.inner,
                plane = std::max(job.input_elements(), job.output_elements());
  // A plane of one row is turned as a strip anyway.
  const bool thin = plane > row && repays_turning<Out>(job.outer, plane, row, /*row_cost=*/2);
  thin ? run_sideways<In, Out>(job, z, y) : run_tiles<In, Out>(job, z, y);
}

}  // namespace

void run(cpu::Target, const TotalWeights& job) {
  for (int index = 0; index < job.count(); ++index) job.compute(index);
}

void run(cpu::Target, const Separable& job) {
  if (job.dtype == Dtype::kUInt8) return run_typed<uint8_t, float>(job);
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) { run_typed<T, T>(job); });
}

}  // namespace torch_gradops::resizing

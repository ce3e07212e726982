// The convolution sweep
// ---------------------
// Every pass, of any rank, is a walk over the rows of its target. The sweep decides the order,
// finds the source rows that each target row reads, and leaves the arithmetic to a kernel.
//
//   for each image, strip of columns and chunk of channels:
//     for each row (z, y) of the target:
//
//       source, as a RowCache holds it                        target
//       plane z - 1   [ row y - 1 ][ row y ][ row y + 1 ]
//       plane z       [ row y - 1 ][ row y ][ row y + 1 ]  ->  [ a strip of row (z, y) ]
//       plane z + 1   [ row y - 1 ][ row y ][ row y + 1 ]
//
// A kernel sees just a list of source rows with their weights, so it knows nothing of rank, borders
// or layout. Rows outside the image are left off the list. Along x, the strip is cut into runs of
// pixels that share their taps. The input's gradient is the same walk with the two images
// exchanged. The filter's gradient walks as the output does, and sums into the weights.
//
// A kernel has these members:
//
//   plan                     how it wants the work cut up
//   chunk(index)             the channels and weights of one chunk
//   gather(terms, ...)       one run of target pixels
//   correlate(terms, ...)    adds one row's share to the filter's gradient
#pragma once

#include <array>
#include <span>
#include <utility>

#include "cpu/common/long_sums.h"
#include "cpu/common/parallel.h"
#include "cpu/conv/row_cache.h"
#include "cpu/conv/thresholds.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// A chunk's weights are packed as [tap][depth][width], and its filter gradient likewise.
struct Plan {
  int64_t chunks;
  int depth;  // source channels that reach one target channel
  int width;  // target channels of a chunk, in whole vectors
  int strip_width;
  RowFormat source;            // a planar source means a planar target, and vectors along the row
  bool target_in_place;        // in the filter pass, that is the upstream gradient
  int copy_pitch = 0;          // of both images; see Picture
  bool skips_padding = false;  // rather than multiply by its zeros, as a source in place must too
  // If positive, pixels lie only this far apart outside the tensors, so that a vector spans
  // several. The weights then repeat along it.
  int period = 0;

  int target_pitch() const { return period > 0 ? period : width; }
};

// The channels that are made together, and where the filter has their weights.
struct Chunk {
  Channels source;            // that are read
  Channels target;            // that are made
  int64_t filter_offset;      // of the first weight
  int64_t filter_depth_step;  // to the weight of the next source channel
  int64_t filter_width_step;  // to that of the next target channel
};

// The products that make up a run of evenly spaced pixels of one row. All steps are in elements.
template <typename Real>
struct RunTerms {
  struct Row {
    const void* source;  // accumulators, unless it is in place
    Real* weights;
  };
  std::span<const Row> rows;  // one per row of the filter that meets the image
  int64_t source_offset;      // from a Row to its first tap, as is the next
  int64_t weight_offset;
  int taps;
  int64_t source_tap_step;
  int64_t weight_tap_step;
  int pixels;
  int64_t pixel_step;
  int64_t channel_step;
  int channels;  // of the target
};

// Cuts [0, count) into tiles of at most kMost and of nearly one size, since a short last tile would
// leave the multipliers idle. Calls body(size as a constant, start, tiles) at most twice.
template <int kMost, typename Body>
GRADOPS_INLINE inline void for_each_tile_size(int count, const Body& body) {
  const int tiles = ceil_div(count, kMost), size = count / tiles, larger = count % tiles;
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) GRADOPS_INLINE {
    const auto visit = [&](auto constant) GRADOPS_INLINE {
      const bool is_larger = constant == size + 1 && larger > 0;
      if (!is_larger && constant != size) return;
      body(constant, is_larger ? 0 : larger * (size + 1), is_larger ? larger : tiles - larger);
    };
    (visit(std::integral_constant<int, kIndex + 1>{}), ...);
  }(std::make_integer_sequence<int, kMost>{});
}

// Calls body(outer, first, last) for the parts of [begin, end) that share index / length.
template <typename Body>
void for_each_segment(int64_t begin, int64_t end, int64_t length, const Body& body) {
  while (begin < end) {
    const int64_t first = begin % length, count = std::min(length - first, end - begin);
    body(begin / length, first, first + count);
    begin += count;
  }
}

// One thread's place in the source image.
template <typename Real>
class Cursor {
 public:
  // The targets of a strip that share a phase, and so their taps.
  struct Run {
    int start;  // within the strip
    int pixels;
    window::PhaseTaps taps;  // the offset is the source column of the first pixel's first tap
    int64_t held_column = 0, held_spacing = 0;  // of that tap and between taps, in the window
  };

  Cursor(const conv::Convolution& job, const Plan& plan)
      : z(window::Gather::along(job.z, job.adjoint())),
        y(window::Gather::along(job.y, job.adjoint())),
        x(window::Gather::along(job.x, job.adjoint())),
        plan_(plan),
        picture_(job.source(), job.dtype, z.sources, y.sources, x.sources, plan.copy_pitch),
        held_(picture_, rings().first, rings().second, plan.source) {
    rows_.reserve(int64_t{z.most_taps()} * y.most_taps() * plan.source.parts);
  }

  void enter(int64_t image, int strip, const Chunk& chunk) {
    if (first_target != strip * plan_.strip_width) enter_strip(strip);
    held_.select(image, chunk.source);
    channels_ = chunk.target.count;
  }

  void move_to(int target_plane, int target_row, Real* weights) {
    row_count_ = 0;
    for_each_tap(z, target_plane, [&](int plane, int plane_tap) GRADOPS_INLINE {
      for_each_tap(y, target_row, [&](int row, int row_tap) GRADOPS_INLINE {
        const Matrix source = held_.row(plane, row);
        Real* row_weights =
            weights + (plane_tap * y.axis.taps + row_tap) * x.axis.taps * tap_size();
        for (int part = 0; part < plan_.source.parts; ++part) {
          rows_[row_count_++] = {source.shifted(part * held_.part_step()).data,
                                 row_weights + int64_t{part} * plan_.width};
        }
      });
    });
  }

  RunTerms<Real> terms(const Run& run) const {
    const int64_t pixel = held_.pixel_step();
    return {.rows = {rows_.data(), run.taps.count > 0 ? row_count_ : 0},
            .source_offset = run.held_column * pixel,
            .weight_offset = run.taps.first * tap_size(),
            .taps = run.taps.count,
            .source_tap_step = run.held_spacing * pixel,
            .weight_tap_step = x.tap_step * tap_size(),
            .pixels = run.pixels,
            .pixel_step = x.step * pixel,
            .channel_step = held_.channel_step(),
            .channels = channels_};
  }

  const window::Gather z, y, x;
  std::vector<Run> runs;
  int first_target = -1, targets = 0;  // the strip's columns

 private:
  int64_t tap_size() const { return int64_t{plan_.depth} * plan_.width; }

  // Calls body(source, tap) for each tap through which a target reads the image.
  template <typename Body>
  GRADOPS_INLINE static void for_each_tap(const window::Gather& axis, int target,
                                          const Body& body) {
    const bool phased = axis.phases > 1;
    const window::PhaseTaps taps = axis.taps(phased ? target % axis.phases : 0);
    int source = (phased ? target / axis.phases : target) * axis.step + taps.offset;
    for (int k = 0; k < taps.count; ++k, source += axis.spacing) {
      if (axis.has_source(source)) body(source, taps.first + k * axis.tap_step);
    }
  }

  // The rings of planes and of rows. Holding all that lies between the taps spares loading it
  // again, as long as that fits the cache. Otherwise each tap holds just its own.
  std::pair<Ring, Ring> rings() const {
    const auto spanned = [](const window::Gather& axis) {
      return Ring{std::min(axis.sources, (axis.most_taps() - 1) * axis.spacing + 1)};
    };
    const auto by_tap = [](const window::Gather& axis) {
      return Ring{axis.most_taps(), axis.spacing};
    };
    const auto fits = [&](Ring planes, Ring rows) {
      return 1.0 * planes.count * rows.count * plan_.strip_width * x.step * plan_.source.channels *
                 plan_.source.parts * sizeof(Real) <=
             conv::kMostHeldBytes;
    };
    if (spanned(z).count > 1 && fits(spanned(z), {y.sources})) return {spanned(z), {y.sources}};
    const Ring planes = z.spacing == 1 ? spanned(z) : by_tap(z);
    return {planes, y.spacing == 1 || fits(planes, spanned(y)) ? spanned(y) : by_tap(y)};
  }

  // How many pixels read the image through just the taps that the first one does.
  int pixels_alike(const window::PhaseTaps& all, int pixels) const {
    for (int k = 0; k < all.count; ++k) {
      const int column = all.offset + k * x.spacing;
      const int distance = column < 0 ? -column : x.sources - column;  // to the next border
      if (distance > 0) pixels = std::min(pixels, ceil_div(distance, x.step));
    }
    return pixels;
  }

  void enter_strip(int strip) {
    first_target = strip * plan_.strip_width;
    targets = std::min(plan_.strip_width, x.targets - first_target);
    runs.clear();
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int phase_start = 0; phase_start < std::min(x.phases, targets); ++phase_start) {
      for (int start = phase_start; start < targets; start += runs.back().pixels * x.phases) {
        window::PhaseTaps taps = x.taps((first_target + start) % x.phases);
        taps.offset += (first_target + start) / x.phases * x.step;
        int pixels = ceil_div(targets - start, x.phases);
        if (plan_.source.in_place || plan_.skips_padding) pixels = pixels_alike(taps, pixels);
        taps = x.reaching_sources(taps, pixels);  // bounds the window, however wide the filter is
        runs.push_back({start, pixels, taps});
        if (taps.count == 0) continue;
        low = std::min<int64_t>(low, taps.offset);
        high = std::max<int64_t>(high, x.last_offset(taps) + (pixels - 1) * x.step + 1);
      }
    }
    cover(low < high ? Stretch{low, high - low} : Stretch{0, 0});
  }

  // Holds all of the columns that the taps span or, if that is less, each tap's columns apart. So
  // the cost does not grow with the dilation.
  void cover(const Stretch& span) {
    const auto tap_columns = [&](const Run& run) { return int64_t{run.pixels - 1} * x.step + 1; };
    int64_t columns_apart = 0;
    for (const Run& run : runs) columns_apart += run.taps.count * tap_columns(run);
    if (plan_.source.in_place || columns_apart >= span.count) {
      for (Run& run : runs)
        run.held_column = run.taps.offset - span.first, run.held_spacing = x.spacing;
      return held_.cover({span});
    }
    Stretches stretches;
    int64_t held = 0;
    for (Run& run : runs) {
      run.held_column = held, run.held_spacing = tap_columns(run);
      for (int k = 0; k < run.taps.count; ++k, held += run.held_spacing)
        stretches.push_back({run.taps.offset + int64_t{k} * x.spacing, run.held_spacing});
    }
    held_.cover(stretches);
  }

  const Plan& plan_;
  Picture<Real> picture_;
  RowCache<Real> held_;
  Buffer<typename RunTerms<Real>::Row, 256> rows_;
  size_t row_count_ = 0;
  int channels_ = 0;
};

template <typename Real, typename Kernel>
class Sweep {
 public:
  explicit Sweep(const conv::Convolution& job)
      : job_(job),
        kernel_(job),
        plan_(kernel_.plan),
        depth_(job.adjoint() ? job.z.inputs : job.z.outputs),
        height_(job.adjoint() ? job.y.inputs : job.y.outputs),
        width_(job.adjoint() ? job.x.inputs : job.x.outputs),
        strips_(ceil_div(width_, plan_.strip_width)),
        chunk_size_(int64_t{job.taps()} * plan_.depth * plan_.width) {}

  void run() { job_.pass == conv::Pass::kFilter ? write_filter() : write_image(); }

 private:
  Picture<Real> target_picture() const {
    return {job_.target(), job_.dtype, depth_, height_, width_, plan_.copy_pitch};
  }

  int64_t image_rows() const { return int64_t{depth_} * height_; }

  // Calls body(z, y) for the rows [first, last) of a target, numbered through its planes.
  template <typename Body>
  void for_each_row(int64_t first, int64_t last, const Body& body) const {
    for_each_segment(first, last, height_, [&](int z, int y, int end) {
      for (; y < end; ++y) body(z, y);
    });
  }

  int64_t threads() const {
    const double products = 1.0 * job_.output_pixels() * plan_.chunks * chunk_size_;
    return threads_for(std::min(products / 16 + job_.input_elements(), 1e18));
  }

  // Moves a chunk's weights from the filter to their packed form, or its gradient the other way.
  void exchange_weights(const Chunk& chunk, Real* packed) const {
    const int64_t tap_size = int64_t{plan_.depth} * plan_.width, tap_step = job_.filter.column;
    const bool taps_inside = job_.taps() > 1 && (tap_step == 1 || plan_.depth == 1);
    const int64_t filter_steps[] = {chunk.filter_depth_step, tap_step};
    const int64_t packed_steps[] = {plan_.width, tap_size}, counts[] = {plan_.depth, job_.taps()};
    const int inner = taps_inside, outer = !taps_inside;
    const Matrix whole{job_.filter.data, job_.dtype, filter_steps[inner], chunk.filter_width_step};
    for (int64_t i = 0; i < counts[outer]; ++i) {
      Matrix from = whole.shifted(chunk.filter_offset + i * filter_steps[outer]);
      Matrix to = Matrix::of(packed + i * packed_steps[outer], packed_steps[inner], 1);
      if (job_.pass == conv::Pass::kFilter) std::swap(from, to);
      copy_matrix(to, from, counts[inner], chunk.target.count);
    }
  }

  // Packs each chunk's weights, and then its biases.
  void pack(Real* packed, int64_t step) const {
    parallel_for(plan_.chunks, threads_for(plan_.chunks * step), [&](int64_t begin, int64_t end) {
      std::fill(packed + begin * step, packed + end * step, Real{0});
      for (int64_t index = begin; index < end; ++index) {
        const Chunk chunk = kernel_.chunk(index);
        exchange_weights(chunk, packed + index * step);
        if (job_.bias == nullptr) continue;
        const Matrix bias{const_cast<void*>(job_.bias), job_.dtype, 0, chunk.target.step};
        copy_matrix(Matrix::of(packed + index * step + chunk_size_, 0, 1),
                    bias.shifted(chunk.target.first), 1, chunk.target.count);
      }
    });
    for_each_repeat(packed, plan_.chunks * step, [](Real& first, Real& repeat) { repeat = first; });
  }

  // Calls body(a channel's first lane, a later lane of the same channel).
  template <typename Body>
  void for_each_repeat(Real* packed, int64_t size, const Body& body) const {
    if (plan_.period == 0) return;
    for (Real* lanes = packed; lanes < packed + size; lanes += plan_.width) {
      for (int lane = plan_.period; lane < plan_.width; ++lane)
        body(lanes[lane % plan_.period], lanes[lane]);
    }
  }

  void write_row(const Cursor<Real>& cursor, const Real* bias, const Matrix& to, int channels,
                 Real* staged) const {
    const auto part = [&](const Matrix& row, int start) {
      Matrix pixels = row.shifted(start * row.row_step);
      pixels.row_step *= cursor.x.phases;
      return pixels;
    };
    if (!plan_.target_in_place) prefetch_matrix(to, cursor.targets, channels);
    if (plan_.source.planar) {
      for (const auto& run : cursor.runs) {
        const Matrix planes = Matrix::of(staged, 1, round_up(run.pixels, kLanes<Real>));
        kernel_.gather(cursor.terms(run), planes, bias);
        copy_matrix(part(to, run.start), planes, run.pixels, channels);
      }
      return;
    }
    const Matrix row = plan_.target_in_place ? to : Matrix::of(staged, plan_.target_pitch(), 1);
    for (const auto& run : cursor.runs)
      kernel_.gather(cursor.terms(run), part(row, run.start), bias);
    if (!plan_.target_in_place) copy_matrix(to, row, cursor.targets, channels);
  }

  void write_image() const {
    const int64_t step = chunk_size_ + plan_.width;
    const Buffer<Real> packed(plan_.chunks * step);
    pack(packed.data(), step);
    const int64_t rows = job_.batch * strips_ * plan_.chunks * image_rows();
    parallel_for(rows, threads(), [&](int64_t begin, int64_t end) {
      Cursor<Real> cursor(job_, plan_);
      Picture<Real> target = target_picture();
      const Buffer<Real, 8192> staged(int64_t{plan_.width} *
                                      round_up(plan_.strip_width, kLanes<Real>));
      for_each_segment(begin, end, image_rows(), [&](int64_t outer, int64_t first, int64_t last) {
        const int64_t index = outer % plan_.chunks, place = outer / plan_.chunks;
        const Chunk chunk = kernel_.chunk(index);
        Real* const weights = packed.data() + index * step;
        cursor.enter(place / strips_, place % strips_, chunk);
        target.select(place / strips_, chunk.target);
        for_each_row(first, last, [&](int z, int y) {
          cursor.move_to(z, y, weights);
          write_row(cursor, weights + chunk_size_, target.at(z, y, cursor.first_target),
                    target.channels, staged.data());
        });
        target.write_back(first, last);
      });
    });
  }

  // The rows are cut into pieces by the layer's shape alone, and the pieces are added in order. So
  // the bits do not depend on the number of threads.
  void write_filter() const {
    const auto pieces_of = [&](int64_t pixels, int64_t enough_tasks) {
      return std::min(ceil_div(job_.output_pixels(), pixels), ceil_div(enough_tasks, plan_.chunks));
    };
    const int64_t rows = job_.batch * strips_ * image_rows();
    const int64_t wanted = std::max(pieces_of(1024, 128), pieces_of(256, 8));
    const int64_t piece_rows = ceil_div(rows, wanted), pieces = ceil_div(rows, piece_rows);
    const Buffer<Real> sums(plan_.chunks * pieces * chunk_size_);
    parallel_for(plan_.chunks * pieces, threads(), [&](int64_t begin, int64_t end) {
      Cursor<Real> cursor(job_, plan_);
      Picture<Real> picture = target_picture();
      RowCache<Real> upstream(
          picture, {}, {}, {.channels = plan_.target_pitch(), .in_place = plan_.target_in_place});
      std::pair<int64_t, int64_t> entered{-1, -1};
      LongSums<Real> long_sums(chunk_size_);
      for (int64_t task = begin; task < end; ++task) {
        const Chunk chunk = kernel_.chunk(task / pieces);
        Real* const sum = sums.data() + task * chunk_size_;
        std::fill_n(sum, chunk_size_, Real{0});
        const auto add_rows = [&](int64_t place, int64_t first, int64_t last) {
          if (const std::pair here(task / pieces, place); std::exchange(entered, here) != here) {
            cursor.enter(place / strips_, place % strips_, chunk);
            upstream.cover({{cursor.first_target, cursor.targets}});
            upstream.select(place / strips_, chunk.target);
          }
          for_each_row(first, last, [&](int z, int y) {
            cursor.move_to(z, y, sum);
            const Matrix grads = upstream.row(z, y);
            for (const auto& run : cursor.runs) {
              kernel_.correlate(cursor.terms(run), grads.shifted(run.start * grads.row_step));
            }
            long_sums.count_terms(sum, cursor.targets);
          });
        };
        const int64_t start = task % pieces * piece_rows;
        for_each_segment(start, std::min(start + piece_rows, rows), image_rows(), add_rows);
        long_sums.finish(sum);
      }
    });
    add_pieces(sums.data(), pieces);
  }

  void add_pieces(Real* sums, int64_t pieces) const {
    const int64_t step = pieces * chunk_size_;
    parallel_for(plan_.chunks, threads_for(plan_.chunks * step), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        Real* const total = sums + index * step;
        for (const Real* piece = total + chunk_size_; piece < total + step; piece += chunk_size_) {
          for (int64_t i = 0; i < chunk_size_; i += kLanes<Real>) {
            store_vec(total + i, load_vec(total + i) + load_vec(piece + i));
          }
        }
        for_each_repeat(total, chunk_size_, [](Real& first, Real& repeat) { first += repeat; });
        exchange_weights(kernel_.chunk(index), total);
      }
    });
  }

  const conv::Convolution& job_;
  const Kernel kernel_;
  const Plan& plan_;
  const int depth_, height_, width_;  // of the target
  const int strips_;
  const int64_t chunk_size_;
};

// The width of equal strips, each of which spans a few hundred columns of either image at most.
inline int strip_width(const conv::Convolution& job) {
  const window::Gather x = window::Gather::along(job.x, job.adjoint());
  return ceil_div(x.targets, ceil_div(x.targets, std::max(conv::kStripColumns / x.step, 1)));
}

// Static, since GCC would otherwise export it although every kernel is local to its file.
template <template <typename> class Kernel>
static void sweep(const conv::Convolution& job) {
  if (job.dtype == Dtype::kFloat64) return Sweep<double, Kernel<double>>(job).run();
  Sweep<float, Kernel<float>>(job).run();
}

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

// The few rows of an image that a convolution is working on, held in cache as accumulators with
// zeros for padding. The inner loops then meet no borders, element types or layouts.
#pragma once

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <vector>

#include "core/conv/jobs.h"
#include "cpu/common/buffer.h"
#include "cpu/common/simd.h"
#include "cpu/conv/copy.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// Channels first, first + step, and so on.
struct Channels {
  int64_t first;
  int count;
  int step = 1;
};

// Room for `count` elements in an odd number of vectors, so that steps of it spread over the cache.
template <typename Real>
int64_t odd_pitch(int64_t count) {
  return (ceil_div<int64_t>(count, kLanes<Real>) | 1) * kLanes<Real>;
}

// Some channels of one image of a batch, as rows of pixels.
//
// Transposing rows that are shorter than a vector wastes most of each step. So a small planar image
// can be worked on through an interleaved copy instead, which is transposed as one long row.
template <typename Real>
class Picture {
 public:
  // A positive `copy_pitch` asks for the copy, with room for that many channels.
  Picture(const conv::Strided& image, Dtype dtype, int depth, int height, int width, int copy_pitch)
      : depth(depth),
        height(height),
        width(width),
        image_(image),
        dtype_(dtype),
        copy_pitch_(copy_pitch) {
    const int64_t size = int64_t{copy_pitch} * depth * height * width;
    std::fill_n(copy_.reserve(size), size, Real{0});
  }

  void select(int64_t n, const Channels& selected) {
    const Matrix all{image_.data, dtype_, image_.column, image_.channel * selected.step};
    original_ = all.shifted(image_.offset(n, selected.first, 0, 0, 0));
    channels = selected.count;
  }

  // A row from column x on. The rows of the matrix are pixels.
  Matrix at(int64_t z, int64_t y, int64_t x) const {
    if (!is_copied()) return original_.shifted(image_.offset(0, 0, z, y, x));
    return Matrix::of(copy_.data(), copy_pitch_, 1)
        .shifted(((z * height + y) * width + x) * copy_pitch_);
  }

  void read_in() const {
    if (is_copied()) copy_matrix(at(0, 0, 0), original_, int64_t{depth} * height * width, channels);
  }

  // Rows are numbered through all planes.
  void write_back(int64_t first_row, int64_t last_row) const {
    if (!is_copied()) return;
    copy_matrix(original_.shifted(first_row * width), at(0, first_row, 0),
                (last_row - first_row) * width, channels);
  }

  bool is_copied() const { return copy_pitch_ > 0; }
  int64_t pixel_step() const { return is_copied() ? copy_pitch_ : image_.column; }
  int64_t next_channel() const { return image_.channel; }

  const int depth, height, width;
  int channels = 0;

 private:
  conv::Strided image_;
  Dtype dtype_;
  int copy_pitch_;
  Matrix original_{};
  Buffer<Real, 64> copy_;
};

struct RowFormat {
  int channels;           // room for this many
  bool planar = false;    // whether columns or channels are adjacent
  int parts = 1;          // part p of a row holds the selected channels plus p
  bool in_place = false;  // rows are the picture's own, so no column outside it may be read
};

// Adjacent columns of an image.
struct Stretch {
  int64_t first;
  int64_t count;

  bool operator==(const Stretch&) const = default;
};
using Stretches = c10::SmallVector<Stretch, 8>;

// Places for rows or planes, which are used over again in turn. Any `count` of them in a sequence
// `spacing` apart can be held together.
struct Ring {
  int count = 1;
  int spacing = 1;

  unsigned place_of(unsigned index) const {
    if (spacing > 1) index /= spacing;
    return index < static_cast<unsigned>(count) ? index : index % count;
  }
};

template <typename Real>
class RowCache {
 public:
  RowCache(Picture<Real>& picture, Ring planes, Ring rows, RowFormat format)
      : picture_(picture),
        format_(format),
        slots_(format.in_place ? 0 : int64_t{planes.count} * rows.count),
        planes_(planes),
        plane_rows_(rows) {}

  // A held row is these stretches, end to end. Columns outside the image read as zeros. In place
  // there is just one.
  void cover(const Stretches& stretches) {
    if (stretches == stretches_) return;
    stretches_ = stretches;
    int64_t columns = 0;
    for (const Stretch& stretch : stretches) columns += stretch.count;
    // A planar row is read in whole vectors from any column.
    channel_step_ = format_.planar ? odd_pitch<Real>(columns + kLanes<Real>) : 1;
    part_step_ = (format_.planar ? channel_step_ : columns) * format_.channels;
    row_step_ = odd_pitch<Real>(part_step_ * format_.parts);
    // A vector may start at the last pixel, however narrow that is.
    const int64_t size = row_step_ * std::ssize(slots_) + kLanes<Real>;
    std::fill_n(rows_.reserve(size), size, Real{0});
  }

  void select(int64_t n, const Channels& channels) {
    picture_.select(n, channels);
    picture_.read_in();
    std::ranges::fill(slots_, Slot{});
  }

  // A row from the first covered column on.
  Matrix row(int z, int y) {
    if (format_.in_place) return picture_.at(z, y, stretches_[0].first);
    const int64_t slot = int64_t{planes_.place_of(z)} * plane_rows_.count + plane_rows_.place_of(y);
    const Matrix held = Matrix::of(rows_.data() + slot * row_step_, pixel_step(), channel_step_);
    if (std::exchange(slots_[slot], {z, y}) != Slot{z, y}) load(z, y, held);
    return held;
  }

  int64_t pixel_step() const {
    return format_.in_place ? picture_.pixel_step() : format_.planar ? 1 : format_.channels;
  }
  int64_t channel_step() const { return channel_step_; }
  int64_t part_step() const { return part_step_; }

 private:
  struct Slot {
    int z = -1, y = -1;

    bool operator==(const Slot&) const = default;
  };

  void load(int z, int y, Matrix held) const {
    for (const Stretch& stretch : stretches_) {
      load(z, y, stretch, held);
      held = held.shifted(stretch.count * held.row_step);
    }
  }

  void load(int z, int y, const Stretch& stretch, const Matrix& held) const {
    const int64_t begin = std::max<int64_t>(stretch.first, 0);
    const int64_t count = std::min<int64_t>(stretch.first + stretch.count, picture_.width) - begin;
    if (count <= 0) return;
    if (y + 1 < picture_.height && !picture_.is_copied()) {
      prefetch_matrix(picture_.at(z, y + 1, begin), count, picture_.channels);
    } else if (picture_.height == 1) {
      prefetch_matrix(picture_.at(z, y, begin + count),
                      std::min(count, picture_.width - begin - count), picture_.channels);
    }
    for (int part = 0; part < format_.parts; ++part) {
      copy_matrix(held.shifted((begin - stretch.first) * held.row_step + part * part_step_),
                  picture_.at(z, y, begin).shifted(part * picture_.next_channel()), count,
                  picture_.channels);
    }
  }

  Picture<Real>& picture_;
  RowFormat format_;
  std::vector<Slot> slots_;
  Ring planes_, plane_rows_;
  Buffer<Real, 8192> rows_;
  Stretches stretches_;
  int64_t channel_step_ = 1, part_step_ = 0, row_step_ = 0;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

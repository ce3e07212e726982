// The lattice's tiles
// -------------------
// Images keep each channel as a plane, and a softmax wants vectors of points. A vertex keeps its
// channels as one row, and splat and slice want vectors of channels. So points pass through the
// cache a run at a time, and each tile of a run, one vector of points, is rearranged in place.
//
//   memory                a tile as planes            a tile as rows           vertices
//   channel 0  ....####..   c0 [p0 p1 p2 p3]            p0 [c0 c1]  -- splat -->  [c0 c1]
//   channel 1  ....####..   c1 [p0 p1 p2 p3]    <->     p1 [c0 c1]  <- slice ---  [c0 c1]
//                  a run                                ...
//
// RowPiece is the part of a row that registers hold, Tiles is the run, and Streams prefetches the
// next run's vertices and weights.
#pragma once

#include "core/lattice/jobs.h"
#include "cpu/common/buffer.h"
#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// Long enough that each plane is read in whole bursts, even when all planes share a cache set.
inline constexpr int kRunPoints = 256;

// kWidth channels of one row, in registers. Rows are walked in steps of kWidth.
template <typename RealType, int kWidthValue, bool kWholeRow>
struct RowPiece {
  using Real = RealType;
  static constexpr int kWidth = kWidthValue;
  static constexpr int kPartLanes = std::min(kWidth & -kWidth, kLanes<Real>);
  static constexpr int kParts = kWidth / kPartLanes;
  // How many points are worked on together, which spreads the cost of a loop over corners.
  static constexpr int kGroup = std::min(kParts == 1           ? 8
                                         : kLanes<float> == 16 ? 4
                                                               : 2,
                                         kLanes<Real>);
  using Part = Native<Real, kPartLanes>;

  // A constant where the piece is the whole row, which removes the loops over pieces.
  static int64_t pitch(int64_t actual) { return kWholeRow ? kWidth : actual; }

  // `spacing` is the distance between parts.
  GRADOPS_INLINE static RowPiece load(const Real* from, int spacing = kPartLanes) {
    RowPiece piece;
    GRADOPS_UNROLL
    for (int i = 0; i < kParts; ++i)
      piece.parts[i] = *reinterpret_cast<const Part*>(from + i * spacing);
    return piece;
  }

  GRADOPS_INLINE void store(Real* to, int spacing = kPartLanes) const {
    GRADOPS_UNROLL
    for (int i = 0; i < kParts; ++i) *reinterpret_cast<Part*>(to + i * spacing) = parts[i];
  }

  GRADOPS_INLINE RowPiece operator+(RowPiece other) const {
    GRADOPS_UNROLL
    for (int i = 0; i < kParts; ++i) other.parts[i] += parts[i];
    return other;
  }

  GRADOPS_INLINE RowPiece operator*(RowPiece other) const {
    GRADOPS_UNROLL
    for (int i = 0; i < kParts; ++i) other.parts[i] *= parts[i];
    return other;
  }

  GRADOPS_INLINE RowPiece operator*(Real factor) const {
    RowPiece scaled;
    GRADOPS_UNROLL
    for (int i = 0; i < kParts; ++i) scaled.parts[i] = parts[i] * factor;
    return scaled;
  }

  // The sum of each piece's channels.
  GRADOPS_INLINE static Native<Real, 4> sums(const std::array<RowPiece, 4>& pieces) {
    const auto a = pieces[0].folded(), b = pieces[1].folded(), c = pieces[2].folded(),
               d = pieces[3].folded();
    const auto left = __builtin_shufflevector(a, b, 0, 1, 2, 3),
               right = __builtin_shufflevector(c, d, 0, 1, 2, 3);
    return __builtin_shufflevector(left, right, 0, 2, 4, 6) +
           __builtin_shufflevector(left, right, 1, 3, 5, 7);
  }

  Part parts[kParts];

 private:
  GRADOPS_INLINE Native<Real, 2> folded() const {
    Part total = parts[0];
    GRADOPS_UNROLL
    for (int i = 1; i < kParts; ++i) total += parts[i];
    return fold<kPartLanes>(total);
  }

  template <int kCount>
  GRADOPS_INLINE static Native<Real, 2> fold(const Native<Real, kCount>& lanes) {
    if constexpr (kCount == 2) {
      return lanes;
    } else {
      return [&]<size_t... kLane>(std::index_sequence<kLane...>) GRADOPS_INLINE {
        return fold<kCount / 2>(__builtin_shufflevector(lanes, lanes, kLane...) +
                                __builtin_shufflevector(lanes, lanes, (kLane + kCount / 2)...));
      }(std::make_index_sequence<kCount / 2>{});
    }
  }
};

// Calls body(std::type_identity<RowPiece>) with the widest piece that divides a row.
template <typename Body>
void with_row_piece(const lattice::Shape& shape, const Body& body) {
  const int64_t pitch = shape.pitch();
  if (shape.dtype == Dtype::kFloat64) return body(std::type_identity<RowPiece<double, 4, false>>{});
  if (pitch == 2) return body(std::type_identity<RowPiece<float, 2, true>>{});
  if (pitch == 4) return body(std::type_identity<RowPiece<float, 4, true>>{});
  if (pitch == 24) return body(std::type_identity<RowPiece<float, 24, true>>{});
  if (pitch % 32 == 0) return body(std::type_identity<RowPiece<float, 32, false>>{});
  return body(std::type_identity<RowPiece<float, 8, false>>{});
}

template <typename Real>
GRADOPS_INLINE inline void prefetch_row(const Real* row, int64_t pitch) {
  for (int64_t c = 0; c < pitch; c += 16) prefetch_after(row + c, 0);
}

inline int64_t runs_per_image(const lattice::Shape& shape) {
  return ceil_div<int64_t>(shape.points, kRunPoints);
}

// The vertices and weights that a run of points reads. There are too many arrays for the hardware
// to follow, so the work on one run asks for the next run's share of each, a tile at a time.
class Streams {
 public:
  template <typename T>
  void add(const T* run_start) {
    for (size_t at = 0; at < kRunPoints * sizeof(T) && count_ < kMost; at += kRunPoints * kStep)
      streams_[count_++] = {run_start, kRunPoints * sizeof(T) + at};
  }

  GRADOPS_INLINE void prefetch(int64_t point) const {
    for (int i = 0; i < count_; ++i)
      prefetch_after(streams_[i].start, streams_[i].lead + point * kStep);
  }

 private:
  static constexpr int kMost = 32;
  static constexpr size_t kStep = 4;  // bytes per point: wider elements make two streams
  struct Stream {
    const void* start;
    size_t lead;  // to the next run
  };
  std::array<Stream, kMost> streams_;
  int count_ = 0;
};

// A tile is one vector of points. As planes it is [channel][point]. As rows it is
// [channel / kPartLanes][point][kPartLanes], which a few shuffles make in place.
template <typename Real>
class Tiles {
 public:
  static constexpr int kPoints = kLanes<Real>;

  explicit Tiles(const lattice::Shape& shape)
      : shape_(shape),
        stride_((shape.pitch() + 1) * kPoints),
        data_(ceil_div(std::min(kRunPoints, shape.points), kPoints) * stride_) {}

  // Runs are numbered through all images.
  void move_to(int64_t run) {
    image_ = run / runs_per_image(shape_);
    first_ = run % runs_per_image(shape_) * kRunPoints;
    count_ = static_cast<int>(std::min<int64_t>(kRunPoints, shape_.points - first_));
  }

  int64_t image() const { return image_; }
  int64_t first() const { return first_; }
  int count() const { return count_; }
  int tiles() const { return ceil_div(count_, kPoints); }
  int64_t channels() const { return shape_.channels; }
  Real* tile(int index) const { return data_.data() + index * stride_; }
  Real* spare(int index) const { return tile(index + 1) - kPoints; }

  // Calls visit(point, row, count) for groups of consecutive points, in order. `count` is a
  // constant: kGroup, or 1 at the end. Channel c of point + i, for c a multiple of the part's
  // lanes, is at row + c * kPoints + i * Piece::kPartLanes.
  template <typename Piece, int kGroup = 1, typename Visit>
  GRADOPS_INLINE void for_each_row(const Streams& streams, const Visit& visit) const {
    for (int64_t first = 0, count = count_; first < count; first += kPoints) {
      Real* row = tile(static_cast<int>(first / kPoints));
      streams.prefetch(first);
      int64_t point = first;
      const int64_t end = std::min(first + kPoints, count);
      for (; point + kGroup <= end; point += kGroup, row += kGroup * Piece::kPartLanes) {
        visit(point, row, std::integral_constant<int, kGroup>{});
      }
      for (; kGroup > 1 && point < end; ++point, row += Piece::kPartLanes) {
        visit(point, row, std::integral_constant<int, 1>{});
      }
    }
  }

  // Calls visit(held, memory, lanes) for each vector of a planar field, and also passes the tile's
  // spare vector if `visit` takes it.
  template <typename Visit>
  GRADOPS_INLINE void for_each_plane(const lattice::Field& field, const Visit& visit) const {
    const int whole = count_ / kPoints, rest = count_ % kPoints;
    const int64_t stride = stride_, channels = shape_.channels;
    const int64_t lead = std::min<int64_t>(channels, 4);  // planes that are on their way
    for (int64_t channel = 0; channel < channels; ++channel) {
      Real *held = tile(0) + channel * kPoints, *extra = spare(0);
      Real* memory = field.at<Real>(image_, channel, first_);
      const int64_t ahead = channel + lead < channels
                                ? lead * field.channel_stride
                                : kRunPoints + (lead - channels) * field.channel_stride;
      const auto call = [&](auto lanes) GRADOPS_INLINE {
        if constexpr (std::is_invocable_v<Visit, Real*, Real*, Full>) {
          visit(held, memory, lanes);
        } else {
          visit(held, memory, lanes, extra);
        }
      };
      for (int i = 0; i < whole; ++i, held += stride, extra += stride, memory += kPoints) {
        prefetch_after(memory, ahead * sizeof(Real));
        call(Full{});
      }
      if (rest > 0) call(rest);
    }
  }

  void clear() const { std::fill_n(tile(0), tiles() * stride_, Real{0}); }

  template <typename Piece>
  void load_rows(const lattice::Field& field) const {
    if (!field.planar()) {
      return for_each_part<Piece>(field, [](Real* held, const Real* memory, int lanes) {
        store_vec(held, load_vec(memory, lanes), Piece::kPartLanes);
      });
    }
    for_each_plane(field, [](Real* held, const Real* memory, auto lanes) {
      store_vec(held, load_vec(memory, lanes));
    });
    rearrange<Piece::kPartLanes, true>();
  }

  template <typename Piece>
  void store_rows(const lattice::Field& field) const {
    for_each_part<Piece>(field, [](const Real* held, Real* memory, int lanes) {
      if (lanes > 0) store_vec(memory, load_vec(held), lanes);
    });
  }

  // From planes to rows, or back.
  template <int kPartLanes, bool kToRows>
  void rearrange() const {
    const int64_t pitch = shape_.pitch(), channels = shape_.channels;
    for (int index = 0; index < tiles(); ++index) {
      for (int64_t channel = 0; channel < (kToRows ? pitch : channels); channel += kPartLanes) {
        Real* at = tile(index) + channel * kPoints;
        std::array<Vec<Real>, kPartLanes> vectors;
        GRADOPS_UNROLL
        for (int i = 0; i < kPartLanes; ++i) {
          vectors[i] =
              !kToRows || channel + i < channels ? load_vec(at + i * kPoints) : Vec<Real>(0);
        }
        kToRows ? interleave(vectors) : deinterleave(vectors);
        GRADOPS_UNROLL
        for (int i = 0; i < kPartLanes; ++i) store_vec(at + i * kPoints, vectors[i]);
      }
    }
  }

 private:
  // Calls visit(held, memory, lanes) for each part of each row of a field with channels innermost.
  template <typename Piece, typename Visit>
  GRADOPS_INLINE void for_each_part(const lattice::Field& field, const Visit& visit) const {
    const int64_t pitch = shape_.pitch(), channels = shape_.channels, step = field.point_stride;
    Real* memory = field.at<Real>(image_, 0, first_);
    for_each_row<Piece>(Streams(), [&](int64_t point, Real* row, auto) GRADOPS_INLINE {
      for (int64_t c = 0; c < pitch; c += Piece::kPartLanes) {
        visit(row + c * kPoints, memory + point * step + std::min(c, channels),
              static_cast<int>(std::clamp<int64_t>(channels - c, 0, Piece::kPartLanes)));
      }
    });
  }

  lattice::Shape shape_;
  int64_t stride_;  // with a spare vector, against cache conflicts and for reads past the last row
  Buffer<Real> data_;
  int64_t image_ = 0, first_ = 0;
  int count_ = 0;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

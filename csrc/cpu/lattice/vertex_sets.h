// The vertices of one remainder of one image, numbered as they are met and found by their codes.
//
// find() gives -1 for an absent vertex. Where codes are hashes, same(other) confirms that the
// vertex first touched by the point `other` is the one meant. insert() asks same(point, other).
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "core/lattice/embedding.h"
#include "cpu/common/buffer.h"
#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// The most codes that a set takes at once.
inline constexpr int kCodeBatch = 256;

// Exact codes differ wherever keys do, and by less than `span`. Others are hashes.
struct CodeRange {
  bool exact = true;
  uint64_t span = 1;

  bool fits(uint64_t values) const { return exact && span <= values; }
};

template <typename CodeType>
class VertexList {
 public:
  using Code = CodeType;
  struct Vertex {
    Code code;
    int point;  // the first to touch it
  };

  int size() const { return static_cast<int>(vertices_.size()); }
  const Vertex& operator[](int vertex) const { return vertices_[vertex]; }

 protected:
  List<Vertex> vertices_;
};

// For codes that are exact, and span few enough values to give each a place.
class DirectVertexSet : public VertexList<uint32_t> {
 public:
  void expect(int /*points*/, const CodeRange& range) {
    places_.assign(std::bit_ceil(range.span), -1);
  }

  template <typename Same>
  int find(Code code, const Same&) const {
    return places_[code & (places_.size() - 1)];
  }

  template <typename Same>
  void insert(const Code* codes, int first_point, int count, int* vertices, const Same&) {
    int* const places = places_.data();
    const size_t mask = places_.size() - 1;
    for (int i = 0; i < count; ++i) {
      int& place = places[codes[i] & mask];
      if (place < 0) [[unlikely]] {
        place = size();
        vertices_.push_back({codes[i], first_point + i});
      }
      vertices[i] = place;
    }
  }

  void prefetch(Code) const {}

 private:
  List<int> places_;
};

class HashedVertexSet : public VertexList<uint64_t> {
 public:
  void expect(int points, const CodeRange& range) {
    range_ = range;
    resize(std::bit_ceil<size_t>(std::clamp(points / 8, 16, 1 << 15)));
  }

  template <typename Same>
  int find(Code code, const Same& same) const {
    return slots_[probe(code, same)].vertex;
  }

  template <typename Same>
  void insert(const Code* codes, int first_point, int count, int* vertices, const Same& same) {
    // Neighbouring points mostly share a vertex, so only the head of each run is looked up. No
    // branch decides that, as it would be mispredicted at every run's end.
    std::array<int, kCodeBatch> heads, run_of, found;
    const bool hashed = !range_.exact;
    run_of[0] = 0;
    for (int i = 1; i < count; ++i) run_of[i] = (codes[i] != codes[i - 1]) | hashed;
    int last = 0;
    for (int i = 1; i < count; ++i) run_of[i] = last += run_of[i];
    for (int i = count - 1; i >= 0; --i) heads[run_of[i]] = i;
    for (int run = 0; run <= last; ++run) prefetch(codes[heads[run]]);
    for (int run = 0; run <= last; ++run) {
      const int point = first_point + heads[run];
      found[run] = insert(codes[heads[run]], point, [&](int other) { return same(point, other); });
    }
    for (int i = 0; i < count; ++i) vertices[i] = found[run_of[i]];
  }

  void prefetch(Code code) const { __builtin_prefetch(&slots_[home(code)]); }

 private:
  // Half a code keeps the table in cache, and is all of it for most images.
  struct Slot {
    uint32_t low_bits;
    int vertex;
  };

  size_t home(Code code) const { return lattice::scramble(code) >> shift_; }

  template <typename Same>
  GRADOPS_INLINE size_t probe(Code code, const Same& same) const {
    const bool low_bits_decide = range_.fits(uint64_t{1} << 32);
    const auto confirmed = [&](int vertex) {
      return vertex < 0 ||
             (vertices_[vertex].code == code && (range_.exact || same(vertices_[vertex].point)));
    };
    for (size_t at = home(code);; at = (at + 1) & (slots_.size() - 1)) {
      const Slot slot = slots_[at];
      // One branch for both ends of the search, since which it will be cannot be foreseen.
      const bool ends =
          std::min<uint32_t>(slot.vertex + 1, slot.low_bits ^ static_cast<uint32_t>(code)) == 0;
      if (ends && (low_bits_decide || confirmed(slot.vertex))) return at;
    }
  }

  template <typename Same>
  int insert(Code code, int point, const Same& same) {
    Slot& slot = slots_[probe(code, same)];
    if (slot.vertex >= 0) [[likely]]
      return slot.vertex;
    slot = {static_cast<uint32_t>(code), size()};
    vertices_.push_back({code, point});
    if (3 * vertices_.size() > slots_.size())
      resize((slots_.size() < 1 << 17 ? 4 : 2) * slots_.size());
    return size() - 1;
  }

  void resize(size_t slots) {
    slots_.assign(slots, Slot{0, -1});
    shift_ = 64 - std::countr_zero(slots);
    for (int vertex = 0; vertex < size(); ++vertex) {
      size_t at = home(vertices_[vertex].code);
      while (slots_[at].vertex >= 0) at = (at + 1) & (slots - 1);
      slots_[at] = {static_cast<uint32_t>(vertices_[vertex].code), vertex};
    }
  }

  CodeRange range_;
  List<Slot> slots_;
  int shift_ = 0;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

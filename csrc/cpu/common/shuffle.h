// Copies that follow a fixed pattern with nearby sources, as a few vector shuffles.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "cpu/common/buffer.h"
#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// A shuffle picks each lane of one vector from a window of input lanes. A negative pick gives zero.
#if defined(CPU_CAPABILITY_AVX512)
template <typename LaneType, int kWindowVectors>
struct WideShuffle {
  using Lane = LaneType;
  static constexpr int kBytes = 64, kWindowBytes = kWindowVectors * kBytes;

  static void apply(const std::byte* in, const Lane* picks, std::byte* out) {
    const __m512i low = _mm512_loadu_si512(in),
                  high = _mm512_loadu_si512(in + kWindowBytes - kBytes);
    const __m512i index = _mm512_load_si512(picks), zero = _mm512_setzero_si512();
    _mm512_storeu_si512(out, sizeof(Lane) == 4
                                 ? _mm512_maskz_permutex2var_epi32(
                                       _mm512_cmpge_epi32_mask(index, zero), low, index, high)
                                 : _mm512_maskz_permutex2var_epi16(
                                       _mm512_cmpge_epi16_mask(index, zero), low, index, high));
  }
};
#elif defined(CPU_CAPABILITY_AVX2)
struct WordShuffle {
  using Lane = int32_t;
  static constexpr int kBytes = 32, kWindowBytes = 32;

  static void apply(const std::byte* in, const Lane* picks, std::byte* out) {
    const __m256i window = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    const __m256i index = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(picks));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                        _mm256_andnot_si256(_mm256_srai_epi32(index, 31),
                                            _mm256_permutevar8x32_epi32(window, index)));
  }
};
#endif

#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
struct ByteShuffle {
  using Lane = int8_t;
  static constexpr int kBytes = 16, kWindowBytes = 16;

  static void apply(const std::byte* in, const Lane* picks, std::byte* out) {
    const __m128i window = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in));
    const __m128i index = _mm_loadu_si128(reinterpret_cast<const __m128i*>(picks));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_shuffle_epi8(window, index));
  }
};
#endif

// Calls body(std::type_identity<Shuffle>) and returns true, if a shuffle beats moving items one by
// one. Items are made of units of `unit_bytes`, and about `stride_bytes` apart in the input.
// `spreads` says that one vector of input is enough for one of output.
template <typename Body>
bool with_shuffle([[maybe_unused]] int64_t unit_bytes, [[maybe_unused]] double stride_bytes,
                  [[maybe_unused]] bool spreads, [[maybe_unused]] const Body& body) {
  [[maybe_unused]] const auto attempt = [&]<typename Shuffle>(std::type_identity<Shuffle> shuffle) {
    const bool suits = unit_bytes % sizeof(typename Shuffle::Lane) == 0 &&
                       2.5 * stride_bytes <= Shuffle::kWindowBytes;
    if (suits) body(shuffle);
    return suits;
  };
#if defined(CPU_CAPABILITY_AVX512)
  return (spreads && attempt(std::type_identity<WideShuffle<int32_t, 1>>{})) ||
         attempt(std::type_identity<WideShuffle<int32_t, 2>>{}) ||
         attempt(std::type_identity<WideShuffle<int16_t, 2>>{}) ||
         attempt(std::type_identity<ByteShuffle>{});
#elif defined(CPU_CAPABILITY_AVX2)
  return attempt(std::type_identity<WordShuffle>{}) || attempt(std::type_identity<ByteShuffle>{});
#else
  return false;
#endif
}

// In a pattern, a lane that is to be zero.
inline constexpr int kZeroLane = INT32_MIN;

// Each step gives as many lanes as its window holds. It may read kOverrun bytes either side of the
// lanes that it needs, and write as many past its output.
template <typename Shuffle>
class ShufflePlan {
  using Lane = typename Shuffle::Lane;

 public:
  static constexpr int kLaneBytes = sizeof(Lane);
  static constexpr int64_t kOverrun = Shuffle::kWindowBytes;

  // pattern[i] is the input lane of output lane i.
  explicit ShufflePlan(std::span<const int> pattern) {
    const int total = static_cast<int>(pattern.size());
    for (int at = 0; at < total; at = next_window(pattern, at).end) ++count_;
    steps_.reserve(count_ + 1)[count_] = {0, INT32_MAX};
    picks_.reserve(count_);
    for (int at = 0, step = 0, low = 0; at < total; ++step) {
      const Window window = next_window(pattern, at);
      if (window.low != INT32_MAX) low = window.low;
      steps_[step] = {low * kLaneBytes, at * kLaneBytes};
      picks_[step].fill(-1);
      for (int lane = 0; at < window.end; ++lane, ++at) {
        if (pattern[at] != kZeroLane) picks_[step][lane] = static_cast<Lane>(pattern[at] - low);
      }
    }
  }

  // Makes the first `bytes` of the pattern's output, and prefetches the input `ahead` bytes on.
  void operator()(const std::byte* in, std::byte* out, int64_t bytes, int64_t ahead) const {
    const Picks* picks = picks_.data();
    for (const Step* step = steps_.data(); step->to < bytes; ++step, ++picks) {
      prefetch_after(out + step->to);
      prefetch_after(in + step->from, ahead);
      if (Shuffle::kWindowBytes > 64) prefetch_after(in + step->from, ahead + 64);
      Shuffle::apply(in + step->from, picks->data(), out + step->to);
    }
  }

 private:
  static constexpr int kLanes = Shuffle::kBytes / kLaneBytes;
  using Picks = std::array<Lane, kLanes>;

  struct Step {
    int from, to;  // in bytes
  };
  struct Window {
    int low, end;  // the first input lane, and the output lane after the last
  };

  static Window next_window(std::span<const int> pattern, int at) {
    const int last = std::min<int>(at + kLanes, pattern.size());
    int low = INT32_MAX, high = INT32_MIN;
    for (; at < last; ++at) {
      if (pattern[at] == kZeroLane) continue;
      high = std::max(high, pattern[at]);
      if (high - std::min(low, pattern[at]) >= Shuffle::kWindowBytes / kLaneBytes) break;
      low = std::min(low, pattern[at]);
    }
    return {low, at};
  }

  Buffer<Step> steps_;
  Buffer<Picks> picks_;
  int count_ = 0;
};

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

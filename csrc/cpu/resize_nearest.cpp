// The nearest-neighbour resize on the CPU: a copy, so it moves bytes and knows no types.
#include <array>
#include <bit>
#include <cstring>

#include "core/resize.h"
#include "cpu/buffer.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "cpu/target.h"

namespace torch_gradops::resize {
namespace {

using namespace cpu;

// A shuffle picks each lane of one vector from a window of consecutive input lanes.
#if defined(CPU_CAPABILITY_AVX512)
template <typename LaneType, int kWindowVectors>
struct WideShuffle {
  using Lane = LaneType;
  static constexpr int kBytes = 64, kWindowBytes = kWindowVectors * kBytes;

  static void apply(const std::byte* in, const Lane* picks, std::byte* out) {
    const __m512i low = _mm512_loadu_si512(in),
                  high = _mm512_loadu_si512(in + kWindowBytes - kBytes);
    const __m512i index = _mm512_load_si512(picks);
    _mm512_storeu_si512(out, sizeof(Lane) == 4 ? _mm512_permutex2var_epi32(low, index, high)
                                               : _mm512_permutex2var_epi16(low, index, high));
  }
};
#elif defined(CPU_CAPABILITY_AVX2)
struct WordShuffle {
  using Lane = uint32_t;
  static constexpr int kBytes = 32, kWindowBytes = 32;

  static void apply(const std::byte* in, const Lane* picks, std::byte* out) {
    const __m256i window = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    const __m256i index = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(picks));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                        _mm256_permutevar8x32_epi32(window, index));
  }
};
#endif

#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
struct ByteShuffle {
  using Lane = uint8_t;
  static constexpr int kBytes = 16, kWindowBytes = 16;

  static void apply(const std::byte* in, const Lane* picks, std::byte* out) {
    const __m128i window = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in));
    const __m128i index = _mm_loadu_si128(reinterpret_cast<const __m128i*>(picks));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_shuffle_epi8(window, index));
  }
};
#endif

// Makes a row pixel by pixel, in moves of kMove bytes. Touches nothing outside the two rows.
template <int64_t kMove>
void move_pixels(const std::byte* in, std::byte* out, const int* sources, int count,
                 int64_t bytes) {
  if (bytes == kMove) {
    for (int x = 0; x < count; ++x) std::memcpy(out + x * kMove, in + sources[x] * kMove, kMove);
    return;
  }
  for (int x = 0; x < count; ++x, out += bytes) {
    const std::byte* pixel = in + sources[x] * bytes;
    for (int64_t at = 0; at < bytes - kMove; at += kMove) std::memcpy(out + at, pixel + at, kMove);
    std::memcpy(out + bytes - kMove, pixel + bytes - kMove, kMove);
  }
}

class PixelCopier {
 public:
  explicit PixelCopier(const Nearest& job)
      : sources_(job.x.targets), count_(job.x.targets), bytes_(job.pixel_bytes) {
    constexpr std::array kByLog2{move_pixels<1>,  move_pixels<2>,  move_pixels<4>, move_pixels<8>,
                                 move_pixels<16>, move_pixels<32>, move_pixels<64>};
    move_ = kByLog2[std::bit_width<uint64_t>(std::min<int64_t>(bytes_, 64)) - 1];
    for (int x = 0; x < count_; ++x) sources_[x] = job.x.nearest(x);
  }

  int source(int x) const { return sources_[x]; }

  void operator()(const std::byte* in, std::byte* out) const {
    move_(in, out, sources_.data(), count_, bytes_);
  }

 private:
  Buffer<int> sources_;
  int count_;
  int64_t bytes_;
  decltype(&move_pixels<1>) move_;
};

// Makes a row in shuffles, each giving as many lanes as its window holds. Reads and writes up to
// kOverrun bytes past the two rows.
template <typename Shuffle>
class RowShuffler {
 public:
  static constexpr int64_t kOverrun = Shuffle::kWindowBytes;

  RowShuffler(const Nearest& job, const PixelCopier& pixels) {
    const int per_pixel = static_cast<int>(job.pixel_bytes / kLaneBytes);
    const int total = job.x.targets * per_pixel;
    const Buffer<int> wanted(total);
    for (int x = 0, at = 0; x < job.x.targets; ++x) {
      for (int i = 0; i < per_pixel; ++i) wanted[at++] = pixels.source(x) * per_pixel + i;
    }
    // A step ends early only where the next pixel leaves its window.
    const int most = total / kLanes + job.x.targets + 1;
    steps_.reserve(most);
    picks_.reserve(most);
    for (int at = 0; at < total;) {
      // The next pixel may repeat this one, so the window starts with the whole of it.
      const int window = wanted[at] - at % per_pixel;
      steps_[count_] = {window * kLaneBytes, at * kLaneBytes};
      Picks& picks = picks_[count_++] = {};
      for (int lane = 0; lane < kLanes && at < total && wanted[at] < window + kWindowLanes;) {
        picks[lane++] = static_cast<Lane>(wanted[at++] - window);
      }
    }
  }

  void operator()(const std::byte* in, std::byte* out) const {
    const Picks* picks = picks_.data();
    for (const Step *step = steps_.data(), *end = step + count_; step != end; ++step, ++picks) {
      prefetch_after(out + step->to);
      Shuffle::apply(in + step->from, picks->data(), out + step->to);
    }
  }

 private:
  using Lane = typename Shuffle::Lane;
  static constexpr int kLaneBytes = sizeof(Lane);
  static constexpr int kLanes = Shuffle::kBytes / kLaneBytes;
  static constexpr int kWindowLanes = Shuffle::kWindowBytes / kLaneBytes;

  using Picks = std::array<Lane, kLanes>;
  struct Step {
    int from, to;  // in bytes
  };

  Buffer<Step> steps_;
  Buffer<Picks> picks_;
  int count_ = 0;
};

// make_row(in, out, room) makes one row, and may touch `room` bytes past both rows. With `reuse`, a
// row that equals the one above is copied from there instead.
template <typename MakeRow>
void for_each_row(const Nearest& job, bool reuse, const MakeRow& make_row) {
  const int64_t rows = job.outer * job.y.targets;
  const Buffer<int> source_rows(job.y.targets);
  for (int y = 0; y < job.y.targets; ++y) source_rows[y] = job.y.nearest(y);
  const int64_t threads = threads_for(rows * job.x.targets * job.pixel_bytes / 4);
  parallel_for(rows, threads, [&](int64_t begin, int64_t end) {
    // Locals, since a store of bytes could change anything behind a pointer.
    const int height = job.y.targets;
    const int* sources = source_rows.data();
    const int64_t in_bytes = job.x.sources * job.pixel_bytes,
                  plane_bytes = job.y.sources * in_bytes;
    const int64_t out_bytes = job.x.targets * job.pixel_bytes;
    const auto* input = static_cast<const std::byte*>(job.input);
    const std::byte* last_in = input + job.outer * plane_bytes - in_bytes;
    const std::byte* plane = input + begin / height * plane_bytes;
    std::byte* out = static_cast<std::byte*>(job.output) + begin * out_bytes;
    const std::byte* last_out = out + (end - begin - 1) * out_bytes;
    const std::byte* previous = nullptr;
    for (int y = static_cast<int>(begin % height); out <= last_out; out += out_bytes) {
      const std::byte* in = plane + sources[y] * in_bytes;
      if (reuse && in == previous) {
        std::memcpy(out, out - out_bytes, out_bytes);
      } else {
        make_row(in, out, std::min(last_in - in, last_out - out));
      }
      previous = in;
      if (++y == height) y = 0, plane += plane_bytes;
    }
  });
}

// Runs the job in shuffles, if that is possible and faster than moving pixels.
template <typename Shuffle>
bool try_shuffles(const Nearest& job, const PixelCopier& pixels) {
  constexpr int64_t kFewestRows = 8, kLongestRowBytes = 1 << 20;
  const auto stride_bytes = static_cast<float>(job.pixel_bytes) * std::max(job.x.scale, 1.0f);
  if (job.pixel_bytes % sizeof(typename Shuffle::Lane) != 0 ||
      3 * stride_bytes > Shuffle::kWindowBytes || job.outer * job.y.targets < kFewestRows ||
      std::max(job.x.sources, job.x.targets) * job.pixel_bytes > kLongestRowBytes) {
    return false;
  }
  const RowShuffler<Shuffle> shuffles(job, pixels);
  for_each_row(job, Shuffle::kBytes < 32, [&](const std::byte* in, std::byte* out, int64_t room) {
    room >= shuffles.kOverrun ? shuffles(in, out) : pixels(in, out);
  });
  return true;
}

}  // namespace

void run(cpu::Target, const Nearest& job) {
  const PixelCopier pixels(job);
#if defined(CPU_CAPABILITY_AVX512)
  const bool narrow = job.x.scale <= 0.5f;  // one vector of input fills one of output
  if ((narrow && try_shuffles<WideShuffle<uint32_t, 1>>(job, pixels)) ||
      try_shuffles<WideShuffle<uint32_t, 2>>(job, pixels) ||
      try_shuffles<WideShuffle<uint16_t, 2>>(job, pixels) ||
      try_shuffles<ByteShuffle>(job, pixels)) {
    return;
  }
#elif defined(CPU_CAPABILITY_AVX2)
  if (try_shuffles<WordShuffle>(job, pixels) || try_shuffles<ByteShuffle>(job, pixels)) return;
#endif
  for_each_row(job, job.pixel_bytes < 256,
               [&](const std::byte* in, std::byte* out, int64_t) { pixels(in, out); });
}

}  // namespace torch_gradops::resize

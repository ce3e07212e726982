// The nearest-neighbour resize on the CPU: a copy, so it moves bytes and knows no types.
#include <array>
#include <bit>
#include <cstring>

#include "core/resize/jobs.h"
#include "cpu/common/buffer.h"
#include "cpu/common/parallel.h"
#include "cpu/common/shuffle.h"
#include "cpu/common/target.h"
#include "cpu/resize/thresholds.h"

namespace torch_gradops::resizing {
namespace {

using namespace cpu;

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

void list_sources(const Axis axis, int* sources) {
  for (int target = 0; target < axis.targets; ++target) sources[target] = axis.nearest(target);
}

// Makes rows that each stand for a whole plane of `y` by `x`.
class PixelCopier {
 public:
  PixelCopier(const Axis& y, const Axis& x, int64_t pixel_bytes)
      : sources_(int64_t{y.targets} * x.targets),
        count_(y.targets * x.targets),
        bytes_(pixel_bytes) {
    constexpr std::array kByLog2{move_pixels<1>,  move_pixels<2>,  move_pixels<4>, move_pixels<8>,
                                 move_pixels<16>, move_pixels<32>, move_pixels<64>};
    move_ = kByLog2[std::bit_width<uint64_t>(std::min<int64_t>(bytes_, 64)) - 1];
    int* sources = sources_.data();
    list_sources(x, sources);
    for (int row = y.targets - 1; row >= 0; --row) {
      const int start = y.nearest(row) * x.sources;
      for (int i = 0; i < x.targets; ++i) sources[row * x.targets + i] = sources[i] + start;
    }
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

// make_row(in, out, room) makes one row, and may touch `room` bytes past both rows. With `reuse`, a
// row that equals the one above is copied from there instead.
template <typename MakeRow>
void for_each_row(const Nearest& job, bool reuse, const MakeRow& make_row) {
  const int64_t rows = job.rows();
  const Buffer<int> source_rows(job.y.targets);
  list_sources(job.y, source_rows.data());
  const int64_t threads = threads_for(rows * job.x.targets * job.pixel_bytes / 4);
  parallel_for(rows, threads, [&](int64_t begin, int64_t end) {
    // Locals, since a store of bytes could change anything behind a pointer.
    const int height = job.y.targets;
    const int* sources = source_rows.data();
    const int64_t in_bytes = job.x.sources * job.pixel_bytes,
                  plane_bytes = job.y.sources * in_bytes;
    const int64_t out_bytes = job.x.targets * job.pixel_bytes;
    const auto* input = static_cast<const std::byte*>(job.input);
    const std::byte* last_in = input + job.outer * job.z.sources * plane_bytes - in_bytes;
    int64_t plane_index = begin / height;
    const std::byte* plane = input + job.source_plane(plane_index) * plane_bytes;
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
      if (++y == height) y = 0, plane = input + job.source_plane(++plane_index) * plane_bytes;
    }
  });
}

template <typename Shuffle>
void shuffle_rows(const Nearest& job, const PixelCopier& pixels) {
  using Plan = ShufflePlan<Shuffle>;
  const int64_t row_bytes = job.x.targets * job.pixel_bytes;
  const int per_pixel = static_cast<int>(job.pixel_bytes / Plan::kLaneBytes);
  const Buffer<int> pattern(row_bytes / Plan::kLaneBytes);
  size_t lanes = 0;
  for (int x = 0; x < job.x.targets; ++x) {
    for (int i = 0; i < per_pixel; ++i) pattern[lanes++] = pixels.source(x) * per_pixel + i;
  }
  const Plan shuffles({pattern.data(), lanes});
  for_each_row(
      job, Shuffle::kBytes < 32, [&, row_bytes](const std::byte* in, std::byte* out, int64_t room) {
        room >= Plan::kOverrun ? shuffles(in, out, row_bytes, /*ahead=*/1024) : pixels(in, out);
      });
}

// Only the sizes and the scale of job.x count, since `pixels` holds its sources.
void copy_rows(const Nearest& job, const PixelCopier& pixels) {
  const bool repays_a_plan =
      job.rows() >= kFewestPlannedRows &&
      std::max(job.x.sources, job.x.targets) * job.pixel_bytes <= kLongestPlannedRowBytes;
  const double stride_bytes = job.pixel_bytes * std::max(job.x.scale, 1.0f);
  if (repays_a_plan && with_shuffle(job.pixel_bytes, stride_bytes, job.x.scale <= 0.5f,
                                    [&]<typename Shuffle>(std::type_identity<Shuffle>) {
                                      shuffle_rows<Shuffle>(job, pixels);
                                    })) {
    return;
  }
  for_each_row(job, job.pixel_bytes < 256,
               [&](const std::byte* in, std::byte* out, int64_t) { pixels(in, out); });
}

}  // namespace

void run(cpu::Target, const Nearest& job) {
  const Axis &y = job.y, &x = job.x;
  // The more planes share a plane's table, the longer the rows for which it pays.
  const int64_t longest_row_bytes = std::min<int64_t>(24 + job.outer * job.z.targets / 2, 96);
  const bool thin = x.targets * job.pixel_bytes <= longest_row_bytes &&
                    int64_t{y.targets} * x.targets <= kLargestTabledPlane &&
                    int64_t{y.sources} * x.sources <= INT32_MAX;
  if (!thin) return copy_rows(job, {Axis{}, x, job.pixel_bytes});
  // Each short row would cost more than its pixels, so a whole plane becomes one row.
  const Axis plane{.sources = y.sources * x.sources,
                   .targets = y.targets * x.targets,
                   .scale = std::max(y.scale, 1.0f) * x.scale};
  copy_rows({job.input, job.output, job.outer, job.pixel_bytes, Axis{}, job.z, plane},
            {y, x, job.pixel_bytes});
}

}  // namespace torch_gradops::resizing

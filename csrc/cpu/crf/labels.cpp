// Logits from hard labels on the CPU. A chunk of labels stays in cache while its planes are
// written.
#include "core/crf/labels.h"

#include "cpu/common/parallel.h"
#include "cpu/common/simd.h"
#include "cpu/common/target.h"

namespace torch_gradops::crf {
namespace {

using namespace cpu;

constexpr int64_t kChunk = 2048;

struct Chunk {
  // Returns how many labels are invalid.
  template <typename Label>
  int read(const LabelLogits job, const Label* labels, int64_t count) {
    std::array<int, kChunk> found;  // as one loop, this would branch
    for (int64_t i = 0; i < count; ++i) found[i] = job.class_of(labels[i]);
    int invalid = 0;
    for (int64_t i = 0; i < count; ++i) {
      invalid += found[i] == LabelLogits::kInvalid;
      classes[i] = static_cast<float>(found[i]);
      backgrounds[i] = job.background(found[i]);
    }
    return invalid;
  }

  // What follows `out` may be another thread's, so the next plane is prefetched instead.
  void write(int label_class, float chosen, float* out, int64_t count, int64_t plane) const {
    using V = Vec<float>;
    const V wanted(static_cast<float>(label_class));
    const auto make = [&](int64_t at, auto lanes) GRADOPS_INLINE {
      const V matches = load_vec(&classes[at], lanes) == wanted;
      prefetch_after(out + at, plane * sizeof(float));
      store_vec(out + at, V::blendv(load_vec(&backgrounds[at], lanes), V(chosen), matches), lanes);
    };
    // After the first vector, no store straddles two cache lines.
    for_each_vector<float>(0, std::min<int64_t>(count, kLanes<float>), make);
    const int64_t past = reinterpret_cast<uintptr_t>(out) / sizeof(float) % kLanes<float>;
    if (count > kLanes<float>) for_each_vector<float>(kLanes<float> - past, count, make);
  }

  alignas(64) std::array<float, kChunk> classes, backgrounds;
};

}  // namespace

void run(cpu::Target, const LabelLogits& job) {
  // An item is one class of one chunk, so that threads can share even a small image.
  const int64_t chunks = ceil_div(job.points, kChunk);
  const int64_t size = round_up<int64_t>(ceil_div(job.points, chunks), kLanes<float>);
  const int64_t threads = threads_for(job.batch * job.points * (job.classes + 2) / 2);
  std::atomic<bool> valid = true;
  parallel_for(job.batch * chunks * job.classes, threads, [&](int64_t begin, int64_t end) {
    Chunk chunk;
    for (int64_t index = begin / job.classes; index * job.classes < end; ++index) {
      const int64_t image = index / chunks, first = index % chunks * size;
      const int64_t count = std::min(size, job.points - first), at = image * job.points + first;
      const int invalid =
          job.bytes ? chunk.read(job, static_cast<const uint8_t*>(job.labels) + at, count)
                    : chunk.read(job, static_cast<const int64_t*>(job.labels) + at, count);
      if (invalid > 0) valid = false;
      float* out = job.logits + image * job.classes * job.points + first;
      const int64_t last = std::min<int64_t>(end - index * job.classes, job.classes);
      for (int64_t c = std::max<int64_t>(begin - index * job.classes, 0); c < last; ++c)
        chunk.write(static_cast<int>(c), job.chosen, out + c * job.points, count, job.points);
    }
  });
  *job.valid = valid;
}

}  // namespace torch_gradops::crf

// Logits from hard labels on CUDA: a thread writes a few classes of one pixel.
#include "../common/launch.cuh"
#include "core/crf/labels.h"

namespace torch_gradops::crf {
namespace {

using namespace cuda;

constexpr int kClassesPerThread = 16;

__global__ void __launch_bounds__(kThreads)
    spread_labels(const LabelLogits job, int groups, unsigned* invalid) {
  const int64_t point = global_thread() % job.points, plane = global_thread() / job.points;
  const int64_t image = plane / groups, at = image * job.points + point;
  if (image >= job.batch) return;
  const int label_class = job.class_of(job.bytes ? static_cast<const uint8_t*>(job.labels)[at]
                                                 : static_cast<const int64_t*>(job.labels)[at]);
  if (label_class == LabelLogits::kInvalid) atomicCAS(invalid, 0, 1);
  const int first = static_cast<int>(plane % groups) * kClassesPerThread;
  float* out = job.logits + (image * job.classes + first) * job.points + point;
  for (int c = first; c < first + kClassesPerThread && c < job.classes; ++c, out += job.points)
    *out = c == label_class ? job.chosen : job.background(label_class);
}

}  // namespace

void run(const backend::Cuda& gpu, const LabelLogits& job) {
  const auto stream = static_cast<cudaStream_t>(gpu.stream);
  const int groups = ceil_div(job.classes, kClassesPerThread);
  unsigned *flag = job.scratch->take<unsigned>(1), invalid = 0;
  check(cudaMemsetAsync(flag, 0, sizeof(invalid), stream));
  launch(gpu, Grid::covering(job.batch * groups * job.points), spread_labels, job, groups, flag);
  check(cudaMemcpyAsync(&invalid, flag, sizeof(invalid), cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  *job.valid = invalid == 0;
}

}  // namespace torch_gradops::crf

// The CPU's limits come from `python -m benchmarks.sweep.accelerated`, and from the layers of
// benchmarks/networks.py, on an AMD EPYC. Nothing has been timed on a GPU, so there we take only
// what ATen does with atomics or far above the memory floor.
#include "ops/accelerate/worth.h"

#include <ATen/Context.h>

#include "ops/accelerate/hook.h"
#include "ops/conv/vendor.h"

namespace torch_gradops::acceleration {

using resizing::Filter;

namespace {

// Our own operators keep these layers, since SAME's odd pixel would cost oneDNN a padded copy.
// ATen's calls have no such pixel. None of them is a layer that oneDNN crashes on.
bool onednn_wins_unpadded(const conv::Convolution& job, bool interleaved) {
  const bool has_kernels = job.dtype == Dtype::kBFloat16 ? conv::onednn_multiplies_bfloat16()
                                                         : job.dtype == Dtype::kFloat32;
  const double products = 1.0 * job.output_pixels() * job.filter_elements();
  if (!has_kernels || products < 1e6 || job.pass == conv::Pass::kInput) return false;
  // A strided stem with one vector of outputs, or whose windows do not overlap, reuses too little.
  if (conv::Stem::takes(job) && job.taps() > 1 && job.x.stride > 1 &&
      (job.out_channels <= 16 || job.x.stride >= job.x.taps))
    return true;
  // We multiply bfloat16 at half its rate, and its layout here needs no reordering.
  return job.dtype == Dtype::kBFloat16 && interleaved && job.pass == conv::Pass::kOutput &&
         std::max(job.y.dilation, job.x.dilation) <= 2;
}

}  // namespace

bool must_be_repeatable(const at::Tensor& grad) {
  return is_on_gpu(grad) && at::globalContext().deterministicAlgorithms();
}

bool resize_is_faster(const at::Tensor& image, at::IntArrayRef sources, at::IntArrayRef targets,
                      Filter filter, bool backward) {
  if (is_on_gpu(image)) return !is_flat(filter);
  // These two skip most pixels of a strong reduction, where our kernels still walk whole rows.
  const int64_t reduction = c10::multiply_integers(sources) / c10::multiply_integers(targets);
  if (filter == Filter::kNearest) return reduction < (sources.size() == 2 ? 8 : 4);
  if (filter == Filter::kLinear && !backward) return reduction < (sources.size() == 1 ? 1 : 32);
  return true;
}

bool max_pool_is_faster(const at::Tensor& image, const window::Geometry& windows, bool backward) {
  if (is_on_gpu(image)) return backward && image.dim() == 5 && must_be_repeatable(image);
  // We add the 16-bit types in float32, and ATen does not.
  if (backward) return image.scalar_type() == at::kFloat;
  const bool small_window =
      1.0 * windows.z.taps * windows.y.taps * windows.x.taps <= (image.dim() == 5 ? 27 : 9);
  // ATen has vectors for interleaved channels too, and none for planes.
  if (window::is_channels_last(image) && image.size(1) >= 4)
    return small_window && image.scalar_type() != at::kDouble;
  return small_window || windows.x.outputs >= 10 || image.size(0) * image.size(1) >= 16;
}

conv::Route faster_route(const conv::Convolution& job, Backend backend, bool interleaved) {
  const conv::Route route = conv::choose_route(job, backend, interleaved, /*use_vendor=*/true);
  if (backend != Backend::kCuda)
    return onednn_wins_unpadded(job, interleaved) ? conv::Route::kVendor : route;
  const bool planar_depthwise = route == conv::Route::kDepthwise && !interleaved;
  return planar_depthwise && job.dtype == Dtype::kFloat32 ? route : conv::Route::kVendor;
}

}  // namespace torch_gradops::acceleration

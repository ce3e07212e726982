#include "ops/conv/route.h"

#include <c10/util/Exception.h>

#include <array>
#include <atomic>

#include "ops/conv/vendor.h"

namespace torch_gradops::conv {
namespace {

constexpr std::array<std::string_view, 5> kNames{"general", "depthwise", "stem", "vendor", "auto"};
constexpr int kAuto = 4;
std::atomic<int> forced{kAuto};

bool is_strided(const Layer& layer) {
  return std::max({layer.z.stride, layer.y.stride, layer.x.stride}) > 1;
}

// oneDNN goes past the end of its buffers in two kinds of filter gradient. The first is
// github.com/uxlfoundation/oneDNN/issues/6035.
bool crashes_onednn(const Convolution& job, bool interleaved) {
  if (job.pass != Pass::kFilter) return false;
  return (job.taps() == 1 && is_strided(job) && job.in_channels < 16) ||
         (job.dtype == Dtype::kBFloat16 && interleaved &&
          std::max(job.z.dilation, job.y.dilation) > 1);
}

bool is_balanced(const Axis& axis) { return axis.after() <= axis.before; }

double products(const Layer& layer) {
  return 1.0 * layer.output_pixels() * layer.filter_elements();
}

// For a network's last layer oneDNN fills few lanes, where our vectors run along another axis.
bool is_head(const Convolution& job) {
  return job.groups == 1 && job.out_channels <= 8 && !is_strided(job) &&
         (job.pass == Pass::kFilter || (job.pass == Pass::kOutput && job.taps() > 1));
}

// oneDNN's result, and its copies of planar images, get no huge pages. From 32 MiB on, glibc maps
// them afresh for every call.
bool waits_for_pages(const Convolution& job, bool interleaved, double products_per_element) {
  if (interleaved && job.pass == Pass::kFilter) return false;
  const double inputs = job.input_elements(),
               outputs = 1.0 * job.output_pixels() * job.groups * job.out_channels;
  const double written = job.pass == Pass::kInput ? inputs : outputs;
  const double fresh = interleaved ? written : std::max(inputs, outputs);
  return fresh * element_bytes(job.dtype) >= 32 << 20 &&
         products(job) <= fresh * products_per_element;
}

// Our kernels multiply in float32, at half the rate.
bool onednn_is_faster_in_bfloat16(const Convolution& job, bool interleaved) {
  // oneDNN has no good kernel for the gradient of a stem's input.
  if (Stem::takes(job)) return job.pass != Pass::kInput && job.taps() * job.in_channels >= 64;
  if (waits_for_pages(job, interleaved, /*products_per_element=*/200)) return false;
  if (interleaved || job.groups > 1)
    return !is_head(job) || job.taps() == 1 || job.out_channels > 4;
  const int few_planes = job.taps() == 1 ? 24 : job.x.outputs >= 24 ? 8 : 4;
  return std::min(job.in_channels, job.out_channels) > few_planes;
}

// From timings of both on an AMD EPYC, with AVX-512 and with AVX2.
bool onednn_is_faster(const Convolution& job, Backend backend, bool interleaved) {
  // Starting oneDNN takes as long as these products, and ATen mostly has no quick float16 kernels.
  if (products(job) < 4e6 || job.dtype == Dtype::kFloat16) return false;
  // A strided 1x1 layer uses few of the pixels that oneDNN would reorder.
  if (!interleaved && job.taps() == 1 && is_strided(job) && job.filter_elements() <= 1 << 16)
    return false;
  if (job.dtype == Dtype::kBFloat16)
    return backend == Backend::kAvx512 && onednn_multiplies_bfloat16() &&
           onednn_is_faster_in_bfloat16(job, interleaved);
  if (Stem::takes(job)) return false;
  if (backend == Backend::kBaseline) return true;
  if (is_head(job) || waits_for_pages(job, interleaved, /*products_per_element=*/1200))
    return false;
  // oneDNN pads a planar image's channels to whole vectors, but packs interleaved groups together.
  if (std::min(job.in_channels, job.out_channels) < 16) return interleaved;
  if (job.filter_elements() > 1 << 20) return true;  // ours need the filter in cache
  // oneDNN reorders the large planar gradient of a strided layer, and copies for lopsided padding.
  if (is_strided(job) && !interleaved && job.pass == Pass::kInput) return false;
  return job.all_axes(is_balanced);
}

Route fastest_route(const Convolution& job, Backend backend, bool interleaved, bool use_vendor) {
  // On the CPU, the depthwise kernel fills its vectors with a lone plane's neighbouring pixels.
  const bool lone_plane = backend != Backend::kCuda && job.out_channels == 1 && !is_strided(job);
  if (Depthwise::takes(job) && (job.groups > 1 || lone_plane)) return Route::kDepthwise;
  const Route own = Stem::takes(job) ? Route::kStem : Route::kGeneral;
  if (!use_vendor || job.dtype == Dtype::kFloat64) return own;
  // cuDNN runs 7 to 13 times above the memory floor on depthwise layers and stems. Elsewhere it has
  // tensor cores, which we do not use. Our stem kernel there is for flat images.
  if (backend == Backend::kCuda)
    return own == Route::kStem && job.z.inputs == 1 && job.z.taps == 1 ? own : Route::kVendor;
  if (crashes_onednn(job, interleaved)) return own;
  return onednn_is_faster(job, backend, interleaved) ? Route::kVendor : own;
}

bool can_take(Route route, const Layer& layer) {
  if (route == Route::kDepthwise) return Depthwise::takes(layer);
  return route != Route::kStem || Stem::takes(layer);
}

}  // namespace

Route choose_route(const Convolution& job, Backend backend, bool interleaved, bool use_vendor) {
  const int index = forced.load(std::memory_order_relaxed);
  if (index == kAuto) return fastest_route(job, backend, interleaved, use_vendor);
  TORCH_CHECK_VALUE(can_take(static_cast<Route>(index), job), "_force_conv_route: the route \"",
                    kNames[index], "\" cannot take this layer");
  return static_cast<Route>(index);
}

const char* route_event(Route route) {
  constexpr std::array kEvents{"torch_gradops::general_route", "torch_gradops::depthwise_route",
                               "torch_gradops::stem_route", "torch_gradops::vendor_route"};
  return kEvents[static_cast<int>(route)];
}

std::string force_route(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  TORCH_CHECK_VALUE(found != kNames.end(), "_force_conv_route: route must be \"general\", ",
                    "\"depthwise\", \"stem\", \"vendor\" or \"auto\", got \"", name, "\"");
  return std::string(kNames[forced.exchange(found - kNames.begin())]);
}

}  // namespace torch_gradops::conv

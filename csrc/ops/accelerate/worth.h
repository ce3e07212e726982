// Which of ATen's calls are worth taking. The answers depend on the call and the processor alone,
// never on a timing.
#pragma once

#include "core/resize/filters.h"
#include "ops/conv/route.h"
#include "ops/window/layout.h"

namespace torch_gradops::acceleration {

// Whether the user asked for deterministic algorithms on a GPU, where ATen's backward uses atomics.
bool must_be_repeatable(const at::Tensor& grad);

// Also for the average pools. `image` gives the batch, the channels, the type and the layout.
bool resize_is_faster(const at::Tensor& image, at::IntArrayRef sources, at::IntArrayRef targets,
                      resizing::Filter filter, bool backward);

bool max_pool_is_faster(const at::Tensor& image, const window::Geometry& windows, bool backward);

// Route::kVendor if no kernel of ours is faster.
conv::Route faster_route(const conv::Convolution& job, Backend backend, bool interleaved);

}  // namespace torch_gradops::acceleration

// Decides which implementation runs a pass of a layer.
#pragma once

#include <string>
#include <string_view>

#include "core/conv/jobs.h"
#include "ops/framework/device.h"

namespace torch_gradops::conv {

enum class Route : uint8_t { kGeneral, kDepthwise, kStem, kVendor };

// Reads only the job's sizes, pass and type. `interleaved` says that channels are innermost.
Route choose_route(const Convolution& job, Backend backend, bool interleaved, bool use_vendor);

// What `torch.profiler` calls a pass on this route.
const char* route_event(Route route);

// For tests and measurements: sends every layer down the named route, in the whole process, and
// refuses any that it cannot take. "auto" ends that. Returns the previous setting.
std::string force_route(std::string_view name);

}  // namespace torch_gradops::conv

// Chooses the back end for a device, and hands it jobs.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/DeviceGuard.h>

#include <cstdint>

#include "core/common/backend.h"

namespace torch_gradops {

enum class Backend : uint8_t { kBaseline, kAvx2, kAvx512, kCuda };

// Throws, saying how to rebuild, for a CUDA device in a CPU-only build.
Backend backend_for(c10::Device device);

// The device's current stream.
backend::Cuda cuda_backend(c10::Device device);

template <typename Job>
void launch_on_cpu(const Job& job) {
#ifdef GRADOPS_WITH_AVX
  const Backend backend = backend_for(c10::kCPU);
  if (backend == Backend::kAvx512) return run(backend::Avx512{}, job);
  if (backend == Backend::kAvx2) return run(backend::Avx2{}, job);
#endif
  return run(backend::Baseline{}, job);
}

template <typename Job>
void launch(c10::Device device, const Job& job) {
  if (backend_for(device) != Backend::kCuda) return launch_on_cpu(job);
#ifdef GRADOPS_WITH_CUDA
  const c10::DeviceGuard guard(device);
  run(cuda_backend(device), job);
#endif
}

}  // namespace torch_gradops

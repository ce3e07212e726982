#include "ops/framework/device.h"

#include <ATen/Version.h>

#ifdef GRADOPS_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace torch_gradops {
namespace {

// PyTorch's choice, which obeys ATEN_CPU_CAPABILITY.
Backend cpu_backend() {
#ifdef GRADOPS_WITH_AVX
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return Backend::kAvx512;
  if (capability == "AVX2") return Backend::kAvx2;
#endif
  return Backend::kBaseline;
}

}  // namespace

Backend backend_for(c10::Device device) {
  static const Backend cpu = cpu_backend();
#ifndef GRADOPS_WITH_CUDA
  TORCH_CHECK(!device.is_cuda(), "torch_gradops was built without CUDA, but got a tensor on ",
              device, ". Put nvcc on PATH, then run this in the torch_gradops checkout:\n",
              "  TORCH_GRADOPS_CUDA=1 pip install --force-reinstall --no-deps --no-cache-dir .");
#endif
  return device.is_cuda() ? Backend::kCuda : cpu;
}

#ifdef GRADOPS_WITH_CUDA
backend::Cuda cuda_backend(c10::Device device) {
  return {c10::cuda::getCurrentCUDAStream(device.index()).stream()};
}
#endif

}  // namespace torch_gradops

// Opens the operator namespace, which each family extends, and describes the build.
#include <torch/library.h>

#include "ops/framework/device.h"
#include "torch_gradops/build_info.h"

namespace torch_gradops {

BuildInfo build_info() {
  const Backend cpu = backend_for(c10::kCPU);
  return {GRADOPS_TORCH_VERSION, GRADOPS_CUDA_VERSION, GRADOPS_CUDA_ARCHITECTURES,
          cpu == Backend::kAvx512 ? "AVX512"
          : cpu == Backend::kAvx2 ? "AVX2"
                                  : "DEFAULT"};
}

TORCH_LIBRARY(torch_gradops, library) {
  library.def("build_info() -> (str, str, str, str)", [] {
    const BuildInfo info = build_info();
    return std::tuple(info.torch_version, info.cuda_version, info.cuda_architectures,
                      info.cpu_capability);
  });
}

}  // namespace torch_gradops

#pragma once

#include <string>

#include "torch_gradops/export.h"

namespace torch_gradops {

struct BuildInfo {
  std::string torch_version;       // the PyTorch that this library was compiled against
  std::string cuda_version;        // the CUDA toolkit; empty in a CPU-only build
  std::string cuda_architectures;  // the GPUs compiled for; empty in a CPU-only build
  std::string cpu_capability;      // the instruction set in use: "AVX512", "AVX2" or "DEFAULT"
};

TORCH_GRADOPS_API BuildInfo build_info();

}  // namespace torch_gradops

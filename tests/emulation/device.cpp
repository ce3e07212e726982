// Replaces ops/framework/device.cpp, so that CPU tensors reach the emulated CUDA kernels.
#include "ops/framework/device.h"

namespace torch_gradops {

Backend backend_for(c10::Device) { return Backend::kCuda; }
backend::Cuda cuda_backend(c10::Device) { return {}; }

}  // namespace torch_gradops

// The whole C++ API. Every function calls PyTorch's dispatcher, so autograd works as for ATen's
// own, on CPU and CUDA tensors. Bad arguments throw c10::Error.
#pragma once

#include "torch_gradops/accelerate.h"
#include "torch_gradops/build_info.h"
#include "torch_gradops/conv.h"
#include "torch_gradops/crf.h"
#include "torch_gradops/interpolate.h"
#include "torch_gradops/lattice.h"
#include "torch_gradops/pool.h"
#include "torch_gradops/resize.h"
#include "torch_gradops/slice.h"

// Runs a pass on our own kernels.
#pragma once

#include "ops/conv/route.h"
#include "ops/conv/shapes.h"
#include "ops/conv/vendor.h"

namespace torch_gradops::conv {

// All of the operands are given, and the one that the pass writes is dense. An image that the
// kernels cannot read quickly is copied to `layout`.
void run_own(Convolution job, Route route, const Attributes& attributes, Operands operands,
             at::MemoryFormat layout);

}  // namespace torch_gradops::conv

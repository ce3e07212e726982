// Hands a pass to cuDNN or oneDNN, through ATen.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/conv/jobs.h"

namespace torch_gradops::conv {

// The tensors of a pass. The one that it writes is undefined.
struct Operands {
  at::Tensor input;
  at::Tensor filter;
  at::Tensor output;
  at::Tensor bias;  // may be undefined

  Operands to(at::ScalarType type) const {
    const auto cast = [=](const at::Tensor& given) {
      return given.defined() ? given.to(type) : given;
    };
    return {cast(input), cast(filter), cast(output), cast(bias)};
  }

  at::Tensor& written_by(Pass pass) {
    return pass == Pass::kOutput ? output : pass == Pass::kInput ? input : filter;
  }
};

// Whether oneDNN is switched on, and the processor has instructions for that.
bool onednn_multiplies_bfloat16();

// Axes are in PyTorch's order, with two or three sides. `layout` is the memory format to work in.
at::Tensor run_vendor(const Layer& layer, Pass pass, const Operands& operands,
                      at::MemoryFormat layout);

}  // namespace torch_gradops::conv

#pragma once

#include "ops/crf/loop.h"

namespace torch_gradops::crf {

// Calls the mean-field operator, which has every derivative.
at::Tensor mean_field(const MeanField& loop);

}  // namespace torch_gradops::crf

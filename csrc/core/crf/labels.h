// The job that turns hard labels into logits. Nothing is empty.
#pragma once

#include "core/common/backend.h"
#include "core/common/portable.h"

namespace torch_gradops::crf {

struct LabelLogits {
  static constexpr int kIgnored = -1, kInvalid = -2;

  const void* labels;  // [batch, points]
  bool bytes;          // whether they are uint8, and not int64
  int64_t batch;
  int64_t points;
  int classes;
  bool ignores;
  int64_t ignore_index;
  float chosen, other, unknown;  // the logits of a pixel's label, of the rest, and where ignored
  float* logits;                 // [batch, classes, points]
  bool* valid;                   // on the host; tells whether every label was in range
  backend::Scratch* scratch;

  GRADOPS_HOST_DEVICE int class_of(int64_t label) const {
    const bool in_range = static_cast<uint64_t>(label) < static_cast<uint64_t>(classes);
    const int known = in_range ? static_cast<int>(label) : kInvalid;
    const bool ignored = ignores & (label == ignore_index);  // without a branch
    return ignored ? kIgnored : known;
  }

  // What a pixel has for every class but its own.
  GRADOPS_HOST_DEVICE float background(int label_class) const {
    return label_class == kIgnored ? unknown : other;
  }
};
GRADOPS_DECLARE_KERNEL(LabelLogits);

}  // namespace torch_gradops::crf

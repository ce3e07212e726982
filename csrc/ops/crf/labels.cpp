// The operator that turns a hard mask into logits.
#include "core/crf/labels.h"

#include "core/lattice/jobs.h"
#include "ops/framework/device.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "torch_gradops/crf.h"

namespace torch_gradops {
namespace crf {

struct LogitsFromLabels {
  static constexpr const char* kName = "logits_from_labels";

  static at::Tensor compute(const at::Tensor& labels, int64_t classes, double confidence,
                            std::optional<int64_t> ignore_index) {
    TORCH_CHECK_TYPE(c10::isIntegralType(labels.scalar_type(), true), kName,
                     ": labels must be integers or bool, got ", labels.dtype());
    TORCH_CHECK_VALUE(labels.dim() >= 2 && labels.dim() <= 4, kName,
                      ": labels must be [H, W], [N, H, W] or [N, D, H, W], got shape ",
                      labels.sym_sizes());
    TORCH_CHECK_VALUE(classes >= 2 && classes <= lattice::kMostLabels, kName,
                      ": num_classes must be from 2 to ", lattice::kMostLabels, ", got ", classes);
    TORCH_CHECK_VALUE(confidence > 0 && confidence <= 1, kName,
                      ": confidence must be above 0 and at most 1, got ", confidence);
    const bool batched = labels.dim() > 2;
    c10::SymDimVector shape(labels.sym_sizes());
    shape.insert(shape.begin() + batched, classes);
    check_elements(kName, "the result", shape);
    at::Tensor logits = new_result(labels, shape, at::kFloat);
    if (labels.is_meta() || labels.numel() == 0) return logits;

    const bool bytes = labels.scalar_type() == at::kByte || labels.scalar_type() == at::kBool;
    const at::Tensor dense = (bytes ? labels : labels.to(at::kLong)).contiguous();
    const int64_t batch = batched ? labels.size(0) : 1;
    const auto logit = [](double probability) { return static_cast<float>(std::log(probability)); };
    bool valid = false;
    TensorScratch scratch(labels);
    launch(
        labels.device(),
        LabelLogits{dense.const_data_ptr(), bytes, batch, labels.numel() / batch,
                    static_cast<int>(classes), ignore_index.has_value(), ignore_index.value_or(0),
                    logit(confidence), logit((1 - confidence) / (classes - 1)),
                    logit(1.0 / classes), logits.mutable_data_ptr<float>(), &valid, &scratch});
    if (!valid) refuse_range(dense.to(at::kLong), classes, ignore_index);
    return logits;
  }

  static void refuse_range(const at::Tensor& labels, int64_t classes,
                           std::optional<int64_t> ignore_index) {
    const at::Tensor used = ignore_index ? labels.masked_select(labels.ne(*ignore_index)) : labels;
    TORCH_CHECK_VALUE(false, kName, ": labels must be from 0 to num_classes - 1 = ", classes - 1,
                      ", or ignore_index, got values from ", used.min().item<int64_t>(), " to ",
                      used.max().item<int64_t>());
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  define_kernels<LogitsFromLabels>(
      library,
      "(Tensor labels, int num_classes, float confidence, int? ignore_index=None) -> Tensor",
      {at::Tag::cudagraph_unsafe});
  library.impl(LogitsFromLabels::kName,
               torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
}

}  // namespace crf

at::Tensor logits_from_labels(const at::Tensor& labels, int64_t num_classes, double confidence,
                              std::optional<int64_t> ignore_index) {
  return call<crf::LogitsFromLabels>(labels, num_classes, confidence, ignore_index);
}

}  // namespace torch_gradops

// `jacobian(vectorize=True)` and `is_grads_batched` use PyTorch's older vmap. It loops over the
// mapped axis of any operator, unless that takes or returns a list of tensors. This loop does.
#include <ATen/LegacyBatchedTensorImpl.h>
#include <ATen/ops/_add_batch_dim.h>
#include <ATen/ops/_remove_batch_dim.h>
#include <ATen/ops/stack.h>

#include "ops/framework/operator.h"

namespace torch_gradops {
namespace {

// The lists among the arguments hold a lattice or what forward saved, and are never mapped.
void loop_over_mapped_axis(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const torch::jit::Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  int64_t level = -1, size = 0;
  for (const c10::IValue& argument : arguments) {
    const auto* mapped =
        argument.isTensor() ? at::maybeGetBatchedImpl(argument.toTensor()) : nullptr;
    if (mapped == nullptr || mapped->bdims().back().level() <= level) continue;
    level = mapped->bdims().back().level();
    size = mapped->value().size(mapped->bdims().back().dim());
  }
  TORCH_CHECK(size > 0, op.schema().name(), ": vmap needs a mapped axis that is not empty");

  std::vector<Tensors> slices;  // of each result
  bool returns_list = false;
  for (int64_t index = 0; index < size; ++index) {
    torch::jit::Stack one = arguments;
    for (c10::IValue& value : one) {
      if (value.isTensor() && at::isBatchedTensor(value.toTensor()))
        value = at::_remove_batch_dim(value.toTensor(), level, size, 0).select(0, index);
    }
    op.callBoxed(one);
    returns_list = one[0].isTensorList();
    const Tensors results = returns_list ? one[0].toTensorVector() : Tensors{one[0].toTensor()};
    slices.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) slices[i].push_back(results[i]);
  }
  const Tensors results = c10::fmap(
      slices, [&](const Tensors& parts) { return at::_add_batch_dim(at::stack(parts), 0, level); });
  stack->push_back(returns_list ? c10::IValue(results) : c10::IValue(results[0]));
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_gradops, Batched, library) {
  for (const char* name : {"_lattice_apply", "_lattice_correlate", "_mean_field_grad"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<loop_over_mapped_axis>());
}

}  // namespace torch_gradops

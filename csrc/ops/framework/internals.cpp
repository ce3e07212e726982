#include "ops/framework/internals.h"

#include <ATen/LegacyBatchedTensorImpl.h>
#include <ATen/native/ConvUtils.h>
#include <ATen/native/Pool.h>
#include <ATen/ops/_add_batch_dim.h>
#include <ATen/ops/_remove_batch_dim.h>
#include <ATen/ops/stack.h>

#include "ops/framework/operator.h"

namespace torch_gradops::internals {
namespace {

constexpr uint64_t kForwardLevel = 0;  // PyTorch has no other

// `jacobian(vectorize=True)` and `is_grads_batched` use PyTorch's older vmap. It loops over the
// mapped axis of any operator, unless that takes or returns a list of tensors. This loop does.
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

bool in_transform() {
  return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode);
}

at::Tensor tangent_of(const at::Tensor& dual) { return dual._fw_grad(kForwardLevel); }
at::Tensor primal_of(const at::Tensor& dual) { return dual._fw_primal(kForwardLevel); }

void set_tangent(const at::Tensor& result, const at::Tensor& tangent) {
  result._set_fw_grad(tangent, kForwardLevel, /*is_inplace_op=*/false);
}

void restride(const at::Tensor& dense, at::MemoryFormat format) {
  dense.unsafeGetTensorImpl()->empty_tensor_restride(format);
}

int64_t pooled_side(int64_t inputs, int64_t taps, int64_t padding, int64_t stride, int64_t dilation,
                    bool ceil_mode) {
  return at::native::pooling_output_shape(inputs, taps, padding, stride, dilation, ceil_mode);
}

StockConvolution StockConvolution::choose(const at::Tensor& input, const at::Tensor& weight,
                                          at::ArrayRef<c10::IValue> attributes) {
  using Backend = at::native::ConvBackend;
  const auto sizes = [&](size_t index) { return attributes[index].toSymIntVector(); };
  const Backend backend =
      at::native::select_conv_backend(input, weight, {}, sizes(0), sizes(1), sizes(2),
                                      attributes[3].toBool(), sizes(4), attributes[5].toInt(), {});
  const Kernel kernel =
      backend == Backend::Mkldnn || backend == Backend::MkldnnTranspose   ? Kernel::kOneDnn
      : backend == Backend::Slow2d || backend == Backend::SlowTranspose2d ? Kernel::kOwnLoops
      : backend == Backend::SlowDilated2d                                 ? Kernel::kOwnDilatedLoops
                                                                          : Kernel::kOther;
  return {kernel, at::native::_determine_backend_memory_format(input, weight, backend)};
}

}  // namespace torch_gradops::internals

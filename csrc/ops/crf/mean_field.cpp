// The mean-field operator and its derivatives.
//
// The first-order backward is the hand-written loop. Higher orders, forward mode and torch.func
// compose the differentiable lattice operators instead.
#include "ops/crf/mean_field.h"

#include <torch/csrc/autograd/autograd.h>

#include "core/lattice/jobs.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"

namespace torch_gradops {
namespace crf {

using lattice::kGraphTensors;

static void check(const MeanField& loop) {
  constexpr std::string_view kOp = "mean_field";
  TORCH_CHECK_VALUE(loop.inputs.size() == kInputs &&
                        loop.graphs.size() == kLattices * kGraphTensors && loop.iterations >= 0 &&
                        loop.iterations <= kMostIterations,
                    kOp, ": needs ", kInputs, " inputs, ", kLattices * kGraphTensors,
                    " graph tensors and 0 to 2^31 - 1 iterations, got ", loop.inputs.size(), ", ",
                    loop.graphs.size(), " and ", loop.iterations);
  const at::Tensor& logits = loop.inputs[0];
  for (const at::Tensor& input : loop.inputs) {
    TORCH_CHECK_TYPE(input.scalar_type() == lattice::real_type(logits.scalar_type()) &&
                         input.device() == logits.device(),
                     kOp, ": inputs must all be float32 or all float64, on one device, got ",
                     input.dtype(), " on ", input.device());
  }
  for (size_t index = 0; index < kLattices; ++index) {
    for (const Role role : {Role::kSplatWeights, Role::kSliceWeights}) {
      lattice::check_lattice(kOp, logits, loop.inputs[input_index(index, role)],
                             loop.graphs.slice(index * kGraphTensors, kGraphTensors));
    }
    const c10::SymInt labels = logits.sym_size(1);
    const at::Tensor& mix = loop.inputs[input_index(index, Role::kMix)];
    TORCH_CHECK_VALUE((mix.dim() == 1 || mix.dim() == 2) && mix.sym_size(0) == labels &&
                          mix.sym_size(-1) == labels && !known_below(labels, 1) &&
                          !known_at_least(labels, lattice::kMostLabels + 1),
                      kOp, ": a mix must be [C] or [C, C] with C from 1 to ", lattice::kMostLabels,
                      ", got ", mix.sym_sizes(), " for C = ", labels);
  }
}

// As the kernels' softmax, this gives zeros where every label is ruled out.
static at::Tensor softmax(const at::Tensor& logits) {
  const at::Tensor ruled_out = logits.eq(-std::numeric_limits<double>::infinity()).all(1, true);
  return logits.masked_fill(ruled_out, 0).softmax(1).masked_fill(ruled_out, 0);
}

static at::Tensor composed(at::TensorList inputs, at::TensorList graphs, int64_t iterations,
                           bool final_softmax) {
  check({inputs, graphs, iterations, final_softmax});
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::Tensor spoiled = spoiled_points(inputs[0].detach());
  const at::Tensor unary = inputs[0].masked_fill(spoiled, -std::numeric_limits<double>::infinity());
  at::Tensor logits = unary;
  for (int64_t step = 0; step < iterations; ++step) {
    const at::Tensor probabilities = softmax(logits);
    logits = unary;
    for (size_t index = 0; index < kLattices; ++index) {
      const auto input = [&](Role role) { return inputs[input_index(index, role)]; };
      const at::Tensor filtered =
          lattice::apply(probabilities, {input(Role::kSplatWeights), input(Role::kSliceWeights)},
                         graphs.slice(index * kGraphTensors, kGraphTensors), false)
              .movedim(1, -1);
      const at::Tensor mix = input(Role::kMix);
      logits = logits.add(
          (mix.dim() == 1 ? filtered.mul(mix) : filtered.matmul(mix.t())).movedim(-1, 1));
    }
  }
  // The product makes the gradient NaN too, and `where` keeps that from the other points.
  const at::Tensor nans = inputs[0].where(spoiled, 0).mul(std::numeric_limits<double>::quiet_NaN());
  return nans.where(spoiled, final_softmax ? softmax(logits) : logits);
}

static at::Tensor run_forward(const MeanField& loop, at::Tensor* history) {
  check(loop);
  const at::Tensor& logits = loop.inputs[0];
  if (history != nullptr) {
    const c10::SymDimVector shape = loop.history_shape();
    check_elements("mean_field", "the logits of all iterations", shape);
    *history = new_result(logits, shape, logits.scalar_type());
  }
  at::Tensor result = new_result(logits, logits.sym_sizes(), logits.scalar_type());
  if (!logits.is_meta() && logits.numel() > 0)
    loop.forward(result, history != nullptr ? *history : at::Tensor());
  return result;
}

struct MeanFieldOp {
  static constexpr const char* kName = "_mean_field";

  static at::Tensor compute(at::TensorList inputs, at::TensorList graphs, int64_t iterations,
                            bool softmax) {
    return run_forward({inputs, graphs, iterations, softmax}, nullptr);
  }
};

// Also returns what backward needs.
struct MeanFieldTrain {
  static constexpr const char* kName = "_mean_field_train";

  static std::tuple<at::Tensor, at::Tensor> compute(at::TensorList inputs, at::TensorList graphs,
                                                    int64_t iterations, bool softmax) {
    at::Tensor history;
    at::Tensor result = run_forward({inputs, graphs, iterations, softmax}, &history);
    return {result, history};
  }
};

// Returns the gradients of the logits and of the other inputs whose bits are set in `wanted`.
struct MeanFieldGrad {
  static constexpr const char* kName = "_mean_field_grad";

  static Tensors compute(const at::Tensor& grad, const at::Tensor& history, at::TensorList inputs,
                         at::TensorList graphs, int64_t iterations, bool softmax, int64_t wanted) {
    const MeanField loop{inputs, graphs, iterations, softmax};
    check(loop);
    const at::Tensor& logits = inputs[0];
    for (const auto& [given, shape] : {std::pair(&grad, c10::SymDimVector(logits.sym_sizes())),
                                       std::pair(&history, loop.history_shape())}) {
      TORCH_CHECK_VALUE(given->sym_sizes().equals(shape) && given->dtype() == logits.dtype() &&
                            given->device() == logits.device(),
                        "mean_field: grad and history must match the forward call's, got ",
                        given->dtype(), given->sym_sizes());
    }
    Tensors grads(kInputs), present;
    for (size_t i = 0; i < kInputs; ++i) {
      if (i > 0 && !Wanted(wanted)[i]) continue;
      present.push_back(
          grads[i] = new_result(logits, inputs[i].sym_sizes(), logits.scalar_type()).zero_());
    }
    if (!logits.is_meta() && logits.numel() > 0) loop.backward(grad, history.contiguous(), grads);
    return present;
  }
};

static Tensors detached(at::TensorList tensors) {
  return c10::fmap(tensors, [](const at::Tensor& tensor) { return tensor.detach(); });
}

static Tensors composed_gradients(const at::Tensor& grad, Wanted wanted, const MeanField& loop) {
  // Aliases, since one input may be another, or be computed from it.
  const Tensors inputs =
      c10::fmap(loop.inputs, [](const at::Tensor& input) { return input.alias(); });
  Tensors leaves;
  for (size_t i = 0; i < kInputs; ++i) {
    if (wanted[i]) leaves.push_back(inputs[i]);
  }
  const at::Tensor result = composed(inputs, loop.graphs, loop.iterations, loop.softmax);
  if (!result.requires_grad()) return Tensors(leaves.size());
  return torch::autograd::grad({result}, leaves, {grad}, true, /*create_graph=*/true,
                               /*allow_unused=*/true);
}

}  // namespace crf

template <>
struct autograd::Kernel<crf::MeanFieldOp> {
  static at::Tensor apply(at::TensorList inputs, at::TensorList graphs, int64_t iterations,
                          bool softmax) {
    crf::check({inputs, graphs, iterations, softmax});
    if (needs_plain_node(inputs)) return crf::composed(inputs, graphs, iterations, softmax);
    const Wanted wanted = wanted_gradients(inputs);
    if (wanted.none()) {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      return call<crf::MeanFieldOp>(inputs, graphs, iterations, softmax);
    }
    at::Tensor history;
    const auto compute = [&] {
      at::Tensor result;
      std::tie(result, history) =
          call<crf::MeanFieldTrain>(crf::detached(inputs), graphs, iterations, softmax);
      return result;
    };
    const auto save = [&](Wanted) {
      Saved saved{inputs.vec(), {iterations, softmax}};
      saved.tensors.insert(saved.tensors.end(), graphs.begin(), graphs.end());
      saved.tensors.push_back(history);
      return saved;
    };
    return Function<crf::MeanFieldOp>::apply(inputs, Call{inputs, save, compute}, wanted);
  }

  static Tensors backward(const at::Tensor& grad, Wanted wanted, const Saved& saved) {
    const at::TensorList tensors = saved.tensors;
    const crf::MeanField loop{tensors.slice(0, crf::kInputs),
                              tensors.slice(crf::kInputs, tensors.size() - crf::kInputs - 1),
                              saved.values[0].toInt(), saved.values[1].toBool()};
    Tensors present;
    if (c10::GradMode::is_enabled() || needs_plain_node(grad)) {
      const c10::AutoGradMode recording(true);
      present = crf::composed_gradients(grad, wanted, loop);
    } else {
      present = call<crf::MeanFieldGrad>(grad, tensors.back(), crf::detached(loop.inputs),
                                         loop.graphs, loop.iterations, loop.softmax,
                                         static_cast<int64_t>(wanted.to_ulong()));
    }
    Tensors grads(crf::kInputs);
    for (size_t i = crf::kInputs; i-- > 0;) {
      if (!wanted[i]) continue;
      grads[i] = present.back();
      present.pop_back();
    }
    return grads;
  }
};

namespace crf {

at::Tensor mean_field(const MeanField& loop) {
  return call<MeanFieldOp>(loop.inputs, loop.graphs, loop.iterations, loop.softmax);
}

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  const std::string arguments = "Tensor[] inputs, Tensor[] graphs, int iterations, bool softmax";
  define<MeanFieldOp>(library, "(" + arguments + ") -> Tensor");
  library.impl(MeanFieldOp::kName,
               torch::dispatch(c10::DispatchKey::FuncTorchBatchedDecomposition, &composed));
  define_kernels<MeanFieldTrain>(library, "(" + arguments + ") -> (Tensor, Tensor)");
  define_kernels<MeanFieldGrad>(
      library, "(Tensor grad, Tensor history, " + arguments + ", int wanted) -> Tensor[]");
}

}  // namespace crf
}  // namespace torch_gradops

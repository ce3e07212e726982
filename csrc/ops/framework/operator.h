// Turns the description of an operator into dispatcher kernels and an autograd Function.
//
// A description is a struct of static members. Its differentiable tensors are its first arguments.
//
//   kName      the operator's name
//   kInputs    how many of the leading arguments are differentiable; the last may be optional
//   compute    checks the arguments, shapes the result and fills it: the CPU, CUDA and Meta kernel
//   save       (wanted, arguments...) -> a tuple of what backward needs
//   backward   (grad, wanted, saved fields...) -> one gradient per input, built from operators
//   tangent    (tangents, arguments...) -> the result's tangent; an absent tangent is undefined
//
// An operator may have several results, of which the first is differentiable. `save` and `tangent`
// get the others after the arguments.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/library.h>

#include <array>
#include <bitset>
#include <string>

#include "ops/framework/saved.h"

namespace torch_gradops {

using Tensors = std::vector<at::Tensor>;
// Bit i says whether input i wants a gradient.
using Wanted = std::bitset<8>;

// Adds a term to a sum that starts undefined.
inline void accumulate(at::Tensor& sum, const at::Tensor& term) {
  sum = sum.defined() ? sum.add(term) : term;
}

// For `save`: the tensor if backward will need it.
inline at::Tensor kept_if(bool needed, const at::Tensor& tensor) {
  return needed ? tensor : at::Tensor();
}

c10::OperatorHandle find_operator(const char* name);

// Calls an operator through the dispatcher.
template <typename Op, typename... Arguments>
auto call(Arguments&&... arguments) {
  static const auto handle = find_operator(Op::kName).template typed<decltype(Op::compute)>();
  return handle.call(std::forward<Arguments>(arguments)...);
}

// Part of the description of an operator that is linear in its one differentiable input.
template <typename Op>
struct Linear {
  static constexpr size_t kInputs = 1;

  template <typename... Attributes>
  static at::Tensor tangent(const Tensors& tangents, const at::Tensor&,
                            const Attributes&... attributes) {
    return call<Op>(tangents[0], attributes...);
  }
};

namespace autograd {

using torch::autograd::AutogradContext;
using Backward = Tensors (*)(const at::Tensor& grad, Wanted wanted, const Saved& saved);

// One call of an operator, with the types that differ between operators erased.
struct Call {
  at::TensorList inputs;  // undefined where an optional one is absent
  c10::function_ref<Saved(Wanted)> save;
  c10::function_ref<at::Tensor()> compute;

  at::TensorList present_inputs() const {
    return inputs.slice(0, inputs.size() - !inputs.back().defined());
  }
};

Wanted wanted_gradients(at::TensorList inputs);

// Whether forward mode or a torch.func transform is at work. C++ Functions refuse both.
bool needs_plain_node(at::TensorList inputs);

// Differentiates a call as ATen's own operators do, with a plain Node in place of a Function.
at::Tensor apply_plain_node(const char* name, const Call& call, Backward backward,
                            c10::function_ref<at::Tensor(const Tensors&, const Tensors&)> tangent);

at::Tensor forward_in(AutogradContext* context, const Call& call, Wanted wanted);
Tensors backward_in(AutogradContext* context, const at::Tensor& grad, Backward backward);

inline at::Tensor as_tensor(const at::Tensor& tensor) { return tensor; }
inline at::Tensor as_tensor(const std::optional<at::Tensor>& tensor) {
  return tensor.value_or(at::Tensor());
}

template <typename Op, typename Signature = decltype(Op::compute)>
struct Kernel;

// The class name is what a result's grad_fn shows.
template <typename Op>
struct Function : torch::autograd::Function<Function<Op>> {
  static constexpr bool is_traceable = true;

  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/, const Call& call,
                            Wanted wanted) {
    return forward_in(context, call, wanted);
  }

  static Tensors backward(AutogradContext* context, const Tensors& grads) {
    return backward_in(context, grads[0], Kernel<Op>::backward);
  }
};

// A kernel's results, as the differentiable one and a tuple of the others.
inline auto split_results(at::Tensor result) { return std::pair(std::move(result), std::tuple()); }
template <typename... Others>
auto split_results(std::tuple<at::Tensor, Others...> results) {
  return std::apply(
      [](at::Tensor& first, Others&... others) {
        return std::pair(std::move(first), std::tuple(std::move(others)...));
      },
      results);
}

template <typename Op, typename Result, typename... Arguments>
struct Kernel<Op, Result(Arguments...)> {
  using Others = decltype(split_results(std::declval<Result>()))::second_type;

  static auto fields(Wanted wanted, const Others& others, Arguments... arguments) {
    return std::apply(
        [&](const auto&... other) { return Op::save(wanted, arguments..., other...); }, others);
  }

  static Tensors backward(const at::Tensor& grad, Wanted wanted, const Saved& saved) {
    using Fields = decltype(fields(wanted, {}, std::declval<Arguments>()...));
    return std::apply([&](const auto&... field) { return Op::backward(grad, wanted, field...); },
                      saved.unpack<Fields>());
  }

  static Result apply(Arguments... arguments) {
    Others others;
    at::Tensor first = differentiate(others, arguments...);
    return std::apply([&](auto&... other) { return Result{std::move(first), std::move(other)...}; },
                      others);
  }

 private:
  static at::Tensor differentiate(Others& others, Arguments... arguments) {
    const auto compute = [&] {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      auto results = split_results(call<Op>(arguments...));
      others = std::move(results.second);
      return std::move(results.first);
    };
    const auto save = [&](Wanted wanted) {
      return Saved::pack(fields(wanted, others, arguments...));
    };
    const auto all = std::forward_as_tuple(arguments...);
    const auto inputs = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array<at::Tensor, Op::kInputs>{as_tensor(std::get<kIndex>(all))...};
    }(std::make_index_sequence<Op::kInputs>{});
    const Call erased{inputs, save, compute};

    if (needs_plain_node(inputs)) {
      const auto tangent = [&](const Tensors& tangents, const Tensors& primals) {
        return [&]<size_t... kIndex, size_t... kOther>(std::index_sequence<kIndex...>,
                                                       std::index_sequence<kOther...>) {
          return Op::tangent(tangents, primal_or<kIndex>(primals, std::get<kIndex>(all))...,
                             std::get<kOther>(others)...);
        }(std::index_sequence_for<Arguments...>{},
               std::make_index_sequence<std::tuple_size_v<Others>>{});
      };
      return apply_plain_node(Op::kName, erased, backward, tangent);
    }
    const Wanted wanted = wanted_gradients(inputs);
    if (wanted.none()) return compute();
    return Function<Op>::apply(erased.present_inputs(), erased, wanted);
  }

  template <size_t kIndex, typename Argument>
  static Argument primal_or(const Tensors& primals, const Argument& argument) {
    if constexpr (kIndex < Op::kInputs) {
      return primals[kIndex];
    } else {
      return argument;
    }
  }
};

}  // namespace autograd

// Defines an operator without derivatives. `signature` is its schema after the name. One that waits
// for the GPU needs the tag cudagraph_unsafe.
template <typename Op>
void define_kernels(torch::Library& library, const std::string& signature,
                    std::vector<at::Tag> tags = {}) {
  tags.push_back(at::Tag::pt2_compliant_tag);
  library.def((Op::kName + signature).c_str(), {tags.begin(), tags.end()});
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(Op::kName, torch::dispatch(key, &Op::compute));
  }
}

// Defines an operator that is built from others, and inherits their derivatives and batching.
template <typename Op>
void define_composite(torch::Library& library, const std::string& signature) {
  library.def((Op::kName + signature).c_str(), {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition}) {
    library.impl(Op::kName, torch::dispatch(key, &Op::compute));
  }
}

template <typename Op>
void define(torch::Library& library, const std::string& signature) {
  define_kernels<Op>(library, signature);
  library.impl(Op::kName,
               torch::dispatch(c10::DispatchKey::Autograd, &autograd::Kernel<Op>::apply));
}

}  // namespace torch_gradops

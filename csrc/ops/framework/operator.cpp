#include "ops/framework/operator.h"

#include <mutex>

#include "ops/framework/internals.h"

c10::OperatorHandle torch_gradops::find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("torch_gradops::", name).c_str(),
                                                        "");
}

namespace torch_gradops::autograd {
namespace {

using torch::autograd::SavedVariable;

class PlainNode : public torch::autograd::Node {
 public:
  PlainNode(const char* op, Saved saved, Backward backward, torch::autograd::edge_list edges)
      : Node(std::move(edges)), op_(op), values_(std::move(saved.values)), backward_(backward) {
    for (const at::Tensor& tensor : saved.tensors) tensors_.emplace_back(tensor, false);
  }

  std::string name() const override { return std::string("torch_gradops::") + op_ + "_backward"; }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (SavedVariable& tensor : tensors_) tensor.reset_data();
  }

 private:
  Tensors apply(Tensors&& grads) override {
    const std::scoped_lock lock(mutex_);
    if (!grads[0].defined()) return Tensors(num_outputs());
    Saved saved;
    saved.values = values_;
    for (const SavedVariable& tensor : tensors_) saved.tensors.push_back(tensor.unpack());
    Wanted wanted;
    for (size_t i = 0; i < num_outputs(); ++i) wanted[i] = task_should_compute_output(i);
    return backward_(grads[0], wanted, saved);
  }

  const char* op_;
  std::vector<SavedVariable> tensors_;
  std::vector<c10::IValue> values_;
  Backward backward_;
};

// Nodes are held by shared_ptr in PyTorch 2.11, and by intrusive_ptr in later releases.
template <typename Pointer = decltype(torch::autograd::Edge::function), typename... Arguments>
Pointer make_node(Arguments&&... arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    return std::make_shared<PlainNode>(std::forward<Arguments>(arguments)...);
  } else {
    return c10::make_intrusive<PlainNode>(std::forward<Arguments>(arguments)...);
  }
}

bool has_tangent(const at::Tensor& tensor) { return torch::autograd::isFwGradDefined(tensor); }

// Compiled autograd keeps a size symbolic only if it has an entry of its own.
std::string value_key(size_t index) { return std::to_string(index); }

}  // namespace

Wanted wanted_gradients(at::TensorList inputs) {
  Wanted wanted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    wanted[i] = inputs[i].defined() && inputs[i].requires_grad() && c10::GradMode::is_enabled();
  }
  return wanted;
}

bool needs_plain_node(at::TensorList inputs) {
  return internals::in_transform() || std::ranges::any_of(inputs, has_tangent);
}

at::Tensor apply_plain_node(const char* name, const Call& call, Backward backward,
                            c10::function_ref<at::Tensor(const Tensors&, const Tensors&)> tangent) {
  at::Tensor result = call.compute();
  if (const Wanted wanted = wanted_gradients(call.inputs); wanted.any()) {
    torch::autograd::set_history(result,
                                 make_node(name, call.save(wanted), backward,
                                           torch::autograd::collect_next_edges(call.inputs)));
  }
  if (std::ranges::any_of(call.inputs, has_tangent)) {
    Tensors tangents, primals;
    for (const at::Tensor& input : call.inputs) {
      tangents.push_back(has_tangent(input) ? internals::tangent_of(input) : at::Tensor());
      primals.push_back(has_tangent(input) ? internals::primal_of(input) : input);
    }
    internals::set_tangent(result, tangent(tangents, primals));
  }
  return result;
}

at::Tensor forward_in(AutogradContext* context, const Call& call, Wanted wanted) {
  at::Tensor result = call.compute();  // first, since saving trusts the arguments
  Saved saved = call.save(wanted);
  context->set_materialize_grads(false);
  context->save_for_backward(std::move(saved.tensors));
  context->saved_data.reserve(saved.values.size() + 1);
  for (size_t i = 0; i < saved.values.size(); ++i) {
    context->saved_data.emplace(value_key(i), std::move(saved.values[i]));
  }
  context->saved_data.emplace("inputs", static_cast<int64_t>(call.present_inputs().size()));
  return result;
}

Tensors backward_in(AutogradContext* context, const at::Tensor& grad, Backward backward) {
  const size_t inputs = context->saved_data.at("inputs").toInt();
  const size_t arguments = inputs + 2;  // Function::forward's other two have no gradient
  if (!grad.defined()) return Tensors(arguments);
  Saved saved;
  saved.tensors = context->get_saved_variables();
  saved.values.resize(context->saved_data.size() - 1);
  for (size_t i = 0; i < saved.values.size(); ++i) {
    saved.values[i] = context->saved_data.at(value_key(i));
  }
  Wanted wanted;
  for (size_t i = 0; i < inputs; ++i) wanted[i] = context->needs_input_grad(i);
  Tensors grads = backward(grad, wanted, saved);
  grads.resize(arguments);
  return grads;
}

}  // namespace torch_gradops::autograd

// The switch, the kernels that it registers with ATen, and the count of their calls.
#include "ops/accelerate/hook.h"

#include <ATen/record_function.h>
#include <torch/library.h>

#include <atomic>
#include <deque>

#include "ops/framework/device.h"
#include "torch_gradops/accelerate.h"

namespace torch_gradops {
namespace acceleration {
namespace {

// The dispatcher reads its table without a lock, so the kernels stay, and this turns them off.
std::atomic<bool> enabled{false};
thread_local bool wants_stock = false;

struct Hook {
  explicit Hook(Taker given)
      : taker(std::move(given)),
        // Every convolution goes through this one, and traced models call it directly.
        name(taker.op == "_convolution" ? "convolution" : taker.op),
        event("torch_gradops::" + name) {}

  Taker taker;
  std::string name, event;
  std::atomic<int64_t> accepted{0}, declined{0};
};

class OfferedCall final : public AtenCall {
 public:
  OfferedCall(const Hook& hook, const c10::SafeKernelFunction& stock, const c10::OperatorHandle& op,
              c10::DispatchKeySet keys, Stack& stack)
      : hook_(hook),
        stock_(stock),
        op_(op),
        keys_(keys),
        stack_(stack),
        arguments_(torch::jit::last(stack, op.schema().arguments().size())) {}

  const c10::IValue& operator[](size_t index) const override { return arguments_[index]; }

  bool accept(c10::function_ref<Stack()> compute) override {
    RECORD_FUNCTION(hook_.event.c_str(), c10::ArrayRef<const c10::IValue>());
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const StockKernels stock_kernels;
    Stack results = compute();
    torch::jit::drop(stack_, arguments_.size());
    std::ranges::move(results, std::back_inserter(stack_));
    return true;
  }

  Stack run_stock_with(size_t index, c10::IValue argument) const override {
    Stack stack = arguments_.vec();
    stack[index] = std::move(argument);
    stock_.callBoxed(op_, keys_, &stack);
    return stack;
  }

 private:
  const Hook& hook_;
  const c10::SafeKernelFunction& stock_;
  const c10::OperatorHandle& op_;
  c10::DispatchKeySet keys_;
  Stack& stack_;
  at::ArrayRef<c10::IValue> arguments_;
};

// Takes the place of one operator's kernel on one kind of device.
class HookedKernel final : public c10::OperatorKernel {
 public:
  HookedKernel(Hook& hook, c10::SafeKernelFunction stock) : hook_(hook), stock_(std::move(stock)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    if (enabled.load(std::memory_order_relaxed) && !wants_stock) {
      OfferedCall call(hook_, stock_, op, keys, *stack);
      const bool accepted = hook_.taker.offer(call);
      (accepted ? hook_.accepted : hook_.declined).fetch_add(1, std::memory_order_relaxed);
      if (accepted) return;
    }
    stock_.callBoxed(op, keys, stack);
  }

 private:
  Hook& hook_;
  c10::SafeKernelFunction stock_;
};

// Never destroyed, since other threads may call operators while the process ends.
std::deque<Hook>& hooks() {
  static auto* const all = [] {
    auto* made = new std::deque<Hook>;
    for (const auto family : {resize_takers, pool_takers, conv_takers}) {
      for (Taker& taker : family()) made->emplace_back(std::move(taker));
    }
    return made;
  }();
  return *all;
}

torch::Library* register_hooks() {
  // PyTorch warns of a replaced kernel, which here is what the user asked for.
  struct Silence : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } silence;
  const c10::WarningUtils::WarningHandlerGuard silenced(&silence);
  auto* library = new torch::Library(torch::Library::IMPL, "aten", {}, __FILE__, __LINE__);
  for (Hook& hook : hooks()) {
    const auto op = c10::Dispatcher::singleton().findSchema({"aten::" + hook.taker.op, ""});
    if (!op) continue;
    const auto replace = [&](c10::DispatchKey key) {
      auto kernel = std::make_unique<HookedKernel>(hook, op->getComputedKernelForDispatchKey(key));
      library->impl(
          hook.taker.op.c_str(),
          torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
    };
    replace(c10::DispatchKey::CPU);
#ifdef GRADOPS_WITH_CUDA
    if (op->hasComputedKernelForDispatchKey(c10::DispatchKey::CUDA))
      replace(c10::DispatchKey::CUDA);
#endif
  }
  return library;
}

}  // namespace

at::DimVector AtenCall::ints(size_t index) const {
  at::DimVector numbers;
  for (const c10::IValue& number : (*this)[index].toListRef()) numbers.push_back(number.toInt());
  return numbers;
}

bool is_plain(const at::Tensor& tensor, int64_t dims) {
  if (!tensor.defined() || tensor.layout() != at::kStrided || tensor.dim() != dims) return false;
  const at::ScalarType type = tensor.scalar_type();
  return tensor.numel() > 0 &&
         (type == at::kFloat || type == at::kBFloat16 || type == at::kHalf || type == at::kDouble);
}

bool is_on_gpu(const at::Tensor& tensor) { return backend_for(tensor.device()) == Backend::kCuda; }

StockKernels::StockKernels() : before_(std::exchange(wants_stock, true)) {}
StockKernels::~StockKernels() { wants_stock = before_; }

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  library.def("_accelerate(bool enabled) -> ()", &accelerate);
  library.def("_accelerated_calls(bool reset) -> Dict(str, int[])", [](bool reset) {
    c10::Dict<std::string, c10::List<int64_t>> calls;
    for (const auto& [name, counts] : accelerated_calls(reset))
      calls.insert(name, c10::List<int64_t>({counts.ours, counts.pytorch}));
    return calls;
  });
}

}  // namespace acceleration

void accelerate(bool enabled) {
  if (enabled) [[maybe_unused]]
    static const auto* const once = acceleration::register_hooks();
  acceleration::enabled = enabled;
}

std::map<std::string, CallCounts> accelerated_calls(bool reset) {
  std::map<std::string, CallCounts> calls;
  const auto read = [=](std::atomic<int64_t>& count) {
    return reset ? count.exchange(0) : count.load();
  };
  for (acceleration::Hook& hook : acceleration::hooks()) {
    const CallCounts counts{read(hook.accepted), read(hook.declined)};
    if (counts.ours + counts.pytorch > 0) calls.emplace(hook.name, counts);
  }
  return calls;
}

}  // namespace torch_gradops

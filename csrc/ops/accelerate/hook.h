// How `accelerate` stands in for ATen's kernels.
//
//   Python, TorchScript, LibTorch
//     -> modes, subclasses, autocast, autograd      PyTorch's own, and untouched
//       -> the CPU or CUDA kernel                   replaced: offers the call to a Taker
//            -> our kernels, if it accepts
//            -> otherwise the kernel that was there
//
// A Taker accepts only calls that are valid, and that it does faster with the same result. So every
// error is PyTorch's.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <functional>
#include <string>
#include <vector>

namespace torch_gradops::acceleration {

using torch::jit::Stack;

// One call of an ATen operator. Arguments go by their place in its schema.
class AtenCall {
 public:
  virtual const c10::IValue& operator[](size_t index) const = 0;

  const at::Tensor& tensor(size_t index) const { return (*this)[index].toTensor(); }
  at::DimVector ints(size_t index) const;

  // Accepts the call, and takes its results from `compute`. Always returns true.
  virtual bool accept(c10::function_ref<Stack()> compute) = 0;

  // Runs the kernel that was there, with one argument changed, and returns its results.
  virtual Stack run_stock_with(size_t index, c10::IValue argument) const = 0;

 protected:
  ~AtenCall() = default;
};

struct Taker {
  std::string op;  // without "aten::". One that this PyTorch lacks is passed over.
  std::function<bool(AtenCall&)> offer;  // returns whether it accepted
};

std::vector<Taker> resize_takers();
std::vector<Taker> pool_takers();
std::vector<Taker> conv_takers();

// Whether a tensor has data, is of one of the four floating types, and has this many axes.
bool is_plain(const at::Tensor& tensor, int64_t dims);

// Whether its calls go to our CUDA kernels.
bool is_on_gpu(const at::Tensor& tensor);

// While one exists, this thread's calls of ATen go to ATen's kernels, and are not counted.
class StockKernels {
 public:
  StockKernels();
  ~StockKernels();
  StockKernels(const StockKernels&) = delete;
  StockKernels& operator=(const StockKernels&) = delete;

 private:
  bool before_;
};

}  // namespace torch_gradops::acceleration

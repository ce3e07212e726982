// How ops/ reaches a kernel. A job is a plain struct that describes one piece of work, and each
// back end runs it through its own overload of run().
#pragma once

namespace torch_gradops::backend {

struct Baseline {};
struct Avx2 {};
struct Avx512 {};

struct Cuda {
  void* stream;  // a cudaStream_t of the current device
};

}  // namespace torch_gradops::backend

#define GRADOPS_DECLARE_KERNEL(Job)                         \
  void run(::torch_gradops::backend::Baseline, const Job&); \
  void run(::torch_gradops::backend::Avx2, const Job&);     \
  void run(::torch_gradops::backend::Avx512, const Job&);   \
  void run(const ::torch_gradops::backend::Cuda&, const Job&)

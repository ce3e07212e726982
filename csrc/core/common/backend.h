// How ops/ reaches a kernel. A job is a plain struct that describes one piece of work, and each
// back end runs it through its own overload of run().
#pragma once

#include <cstddef>
#include <cstdint>

namespace torch_gradops::backend {

struct Baseline {};
struct Avx2 {};
struct Avx512 {};

struct Cuda {
  void* stream;  // a cudaStream_t of the current device
};

// Lends a job uninitialised memory on its device, which lasts until the job has run.
class Scratch {
 public:
  virtual ~Scratch() = default;

  template <typename T>
  T* take(int64_t count) {
    return static_cast<T*>(take_bytes(count * sizeof(T)));
  }

 private:
  virtual void* take_bytes(size_t bytes) = 0;
};

}  // namespace torch_gradops::backend

#define GRADOPS_DECLARE_CPU_KERNEL(Job)                     \
  void run(::torch_gradops::backend::Baseline, const Job&); \
  void run(::torch_gradops::backend::Avx2, const Job&);     \
  void run(::torch_gradops::backend::Avx512, const Job&)

#define GRADOPS_DECLARE_KERNEL(Job) \
  GRADOPS_DECLARE_CPU_KERNEL(Job);  \
  void run(const ::torch_gradops::backend::Cuda&, const Job&)

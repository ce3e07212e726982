// Scratch memory for CPU kernels.
#pragma once

#include <c10/core/CPUAllocator.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// An uninitialised array, aligned to a cache line. A small one lives in the object, which keeps
// tiny calls off the heap; a larger one comes from PyTorch's allocator.
template <typename T, size_t kInlineBytes = 2048>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t count) { reserve(count); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // Makes room for `count` elements. The contents are lost.
  T* reserve(int64_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes > capacity_) {
      heap_ = c10::GetCPUAllocator()->allocate(bytes);
      data_ = static_cast<T*>(heap_.get());
      capacity_ = bytes;
    }
    return data_;
  }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  alignas(64) std::array<std::byte, kInlineBytes> inline_;
  c10::DataPtr heap_;
  T* data_ = reinterpret_cast<T*>(inline_.data());
  size_t capacity_ = kInlineBytes;
};

template <typename T>
struct TorchAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    return static_cast<T*>(c10::GetCPUAllocator()->raw_allocate(count * sizeof(T)));
  }
  void deallocate(T* data, size_t) { c10::GetCPUAllocator()->raw_deallocate(data); }
  bool operator==(const TorchAllocator&) const = default;
};

// An array that grows.
template <typename T>
using List = std::vector<T, TorchAllocator<T>>;

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

// What every family needs to know about tensors: formats, types and allocation.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

#include "core/common/backend.h"
#include "core/common/portable.h"

namespace torch_gradops {

// Where an image's logical axes are.
struct DataFormat {
  int channels;
  int first_side;  // the other sides follow it
  int rank = 2;    // how many sides there are

  static constexpr DataFormat planar(int rank) { return {1, 2, rank}; }

  // Throws unless `name` is one of TensorFlow's two for this rank, such as "NCHW" and "NHWC".
  static DataFormat parse(std::string_view op, std::string_view name, int rank = 2);

  const char* name() const;
  size_t dims() const { return rank + 2; }
  bool channels_first() const { return channels == 1; }
};

// Throws unless the type is one of the four floating ones.
Dtype kernel_dtype(std::string_view op, std::string_view argument, at::ScalarType type);

// A dense, uninitialised tensor on the device of `like`.
at::Tensor new_result(const at::Tensor& like, c10::SymIntArrayRef shape, at::ScalarType type,
                      at::MemoryFormat format = at::MemoryFormat::Contiguous);

// Scratch from PyTorch's allocator, on the device of `like`.
class TensorScratch : public backend::Scratch {
 public:
  explicit TensorScratch(at::Tensor like) : like_(std::move(like)) {}

 private:
  void* take_bytes(size_t bytes) override {
    held_.push_back(new_result(like_, {static_cast<int64_t>(bytes)}, at::kByte));
    return held_.back().mutable_data_ptr();
  }

  at::Tensor like_;
  std::vector<at::Tensor> held_;
};

// Whether a size is known to break a limit. A symbolic size passes: a guard on it would narrow the
// range of an exported program, and the kernel sees the real size later.
inline bool known_at_least(const c10::SymInt& size, int64_t limit) {
  return size.maybe_as_int().value_or(limit - 1) >= limit;
}
inline bool known_below(const c10::SymInt& size, int64_t limit) {
  return size.maybe_as_int().value_or(limit) < limit;
}

// A shape's elements, with a symbolic or empty axis counted as one.
double known_elements(c10::SymIntArrayRef shape);

// From here on, a tensor's bytes or strides could overflow.
inline constexpr double kElementLimit = 0x1p57;

// Throws for a shape at that limit, even if it is empty.
void check_elements(std::string_view op, std::string_view name, c10::SymIntArrayRef shape);

}  // namespace torch_gradops

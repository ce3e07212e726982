// Division by a run-time constant as a multiply and a shift: a GPU has no integer divider.
#pragma once

#include <bit>

#include "core/common/portable.h"

namespace torch_gradops {

// Exact for a positive divisor and any dividend in [0, 2^31).
class Divider {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  Divider() = default;
  explicit Divider(int divisor)
      : divisor_(divisor),
        shift_(std::bit_width(static_cast<uint32_t>(divisor) - 1)),
        multiplier_((uint64_t{1} << (31 + shift_)) / divisor + 1) {}

  GRADOPS_HOST_DEVICE int divisor() const { return divisor_; }

  GRADOPS_HOST_DEVICE Result split(int dividend) const {
    const uint64_t product = uint64_t{multiplier_} * (static_cast<uint32_t>(dividend) << 1);
    const int quotient = static_cast<int>(static_cast<uint32_t>(product >> 32) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  uint32_t shift_ = 0;
  uint32_t multiplier_ = (1u << 31) + 1;
};

}  // namespace torch_gradops

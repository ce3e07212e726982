// Moves blocks between tensors and the convolution kernels' own buffers. Only these copies know
// element types and layouts; the arithmetic sees accumulators in the order that suits it.
#pragma once

#include <cstdint>

#include "core/common/portable.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename Real>
inline constexpr Dtype kDtypeOf = sizeof(Real) == 8 ? Dtype::kFloat64 : Dtype::kFloat32;

struct Matrix {
  void* data;
  Dtype dtype;
  int64_t row_step;  // in elements
  int64_t column_step;

  template <typename Real>
  static Matrix of(Real* data, int64_t row_step, int64_t column_step) {
    return {data, kDtypeOf<Real>, row_step, column_step};
  }

  int element_bytes() const { return torch_gradops::element_bytes(dtype); }

  Matrix shifted(int64_t elements) const {
    return {static_cast<char*>(data) + elements * element_bytes(), dtype, row_step, column_step};
  }
};

// The two types are equal, or one is the other's accumulator.
void copy_matrix(const Matrix& to, const Matrix& from, int64_t rows, int64_t columns);

// Asks for a block that will be copied next, so that it arrives during the arithmetic in between.
void prefetch_matrix(const Matrix& block, int64_t rows, int64_t columns);

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

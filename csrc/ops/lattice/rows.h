// From tensors to the lattice kernels' jobs.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/lattice/jobs.h"

namespace torch_gradops::lattice {

// Planar, or with the channels innermost.
inline at::Tensor dense(const at::Tensor& values) {
  return values.contiguous(values.suggest_memory_format());
}

// values: [N, C, *points] with at least one element, and dense along the points.
Shape shape_of(const at::Tensor& values);
Field field_of(const at::Tensor& values);

// A checked graph, held in dense tensors.
class DenseGraph {
 public:
  explicit DenseGraph(at::TensorList graph);

  Graph whole() const;
  // On the CPU only.
  Graph images(int64_t first, int64_t count) const;

 private:
  at::Tensor vertices_, neighbors_, order_, starts_;
};

// Values on a lattice's vertices.
class VertexRows {
 public:
  // Starts over, uninitialised, in the memory that it already has if that is enough.
  // `blurs` is how many are to come, and `reverse` makes them start from the last axis.
  void reset(const at::Tensor& values, const Graph& graph, bool reverse, int64_t blurs = 1);

  Term term(const at::Tensor& weights) const {
    return {graph_, const_cast<void*>(weights.const_data_ptr()), rows_.data_ptr()};
  }
  // Turns to the other of two buffers. Terms made before go on naming the first.
  void flip() { std::swap(rows_, spare_); }
  const at::Tensor& tensor() const { return rows_; }  // [vertices + 1, pitch]

  // Includes the filter's constant factor. `channel_gains` is [pitch] or undefined.
  void blur(const at::Tensor& channel_gains = {});

  // rows = rows * matrix, which is [pitch, pitch].
  void multiply(const at::Tensor& matrix);

  // transpose(rows) * other's rows, which is [channels, channels].
  at::Tensor transposed_times(const VertexRows& other) const;

 private:
  Shape shape_{};
  Graph graph_{};
  bool reverse_ = false;
  at::Tensor rows_, spare_, chains_;
};

void splat(const at::Tensor& values, const Terms& terms);

}  // namespace torch_gradops::lattice

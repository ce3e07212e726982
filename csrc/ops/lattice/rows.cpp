#include "ops/lattice/rows.h"

#include <ATen/ops/mm.h>

#include "cpu/lattice/thresholds.h"
#include "ops/framework/device.h"
#include "ops/framework/tensors.h"

namespace torch_gradops::lattice {

Shape shape_of(const at::Tensor& values) {
  return {kernel_dtype("lattice_filter", "values", values.scalar_type()),
          static_cast<int>(values.size(0)),
          static_cast<int>(c10::multiply_integers(values.sizes().slice(2))), values.size(1),
          values.size(1) <= 2 && values.scalar_type() == at::kFloat &&
              backend_for(values.device()) != Backend::kCuda};
}

Field field_of(const at::Tensor& values) {
  // An axis of one element can have any stride.
  int64_t point_stride = 1;
  for (int64_t axis = 2; axis < values.dim(); ++axis) {
    if (values.size(axis) > 1) point_stride = values.stride(axis);
  }
  return {const_cast<void*>(values.const_data_ptr()), values.stride(0), values.stride(1),
          point_stride};
}

DenseGraph::DenseGraph(at::TensorList graph)
    : vertices_(graph[0].contiguous()),
      neighbors_(graph[1].contiguous()),
      order_(graph[2].contiguous()),
      starts_(graph[3].contiguous()) {
  // These sizes depend on the data, so only a kernel can look at them.
  const int64_t entries = vertices_.numel(), count = neighbors_.size(1);
  const bool sorted = order_.numel() == entries && starts_.numel() == count + 1;
  const bool unsorted = order_.numel() == 0 && backend_for(vertices_.device()) != Backend::kCuda;
  TORCH_CHECK_VALUE(entries <= INT32_MAX && count <= entries && (sorted || unsorted),
                    "lattice_filter: lattice must have the shapes that build_lattice gave it, got ",
                    "vertices ", vertices_.sizes(), ", neighbors ", neighbors_.sizes(), ", order ",
                    order_.sizes(), " and starts ", starts_.sizes());
}

Graph DenseGraph::whole() const {
  return {.corners = static_cast<int>(vertices_.size(1)),
          .first = 0,
          .count = static_cast<int>(neighbors_.size(1)),
          .vertices = vertices_.const_data_ptr<int>(),
          .neighbors = neighbors_.const_data_ptr<int>(),
          .axis_stride = 2 * neighbors_.size(1),
          .order = order_.const_data_ptr<int>(),
          .starts = starts_.const_data_ptr<int>()};
}

Graph DenseGraph::images(int64_t first, int64_t count) const {
  Graph graph = whole();
  const int64_t batch = vertices_.size(0), entries = vertices_.numel() / batch;
  // An image's first entry made its first vertex.
  const auto first_vertex = [&](int64_t image) {
    return image == batch ? graph.count
                          : std::clamp(graph.vertices[image * entries], 0, graph.count);
  };
  const int begin = first_vertex(first), end = std::max(begin, first_vertex(first + count));
  graph.first = begin;
  graph.count = end - begin;
  graph.vertices += first * entries;
  graph.neighbors += 2 * int64_t{begin};
  return graph;
}

void VertexRows::reset(const at::Tensor& values, const Graph& graph, bool reverse, int64_t blurs) {
  shape_ = shape_of(values);
  graph_ = graph;
  reverse_ = reverse;
  const int64_t rows = graph.count + int64_t{1};
  for (at::Tensor* buffer : {&rows_, &spare_}) {
    const size_t bytes = rows * shape_.pitch() * values.element_size();
    if (buffer->defined() && buffer->storage().nbytes() >= bytes) {
      buffer->resize_({rows, shape_.pitch()});
    } else {
      *buffer = new_result(values, {rows, shape_.pitch()}, values.scalar_type());
    }
  }
  chains_.reset();
  if (blurs >= 3 && rows_.nbytes() > kChainedBlurBytes && graph.count < INT32_MAX / 4 &&
      backend_for(values.device()) != Backend::kCuda) {
    chains_ = new_result(values, {graph.corners, chain_room(graph.count)}, at::kInt);
    launch_on_cpu(TraceChains{graph, reverse, chains_.mutable_data_ptr<int>()});
  }
}

void VertexRows::blur(const at::Tensor& channel_gains) {
  const int dimensions = graph_.corners - 1;
  for (int pass = 0; pass <= dimensions; ++pass) {
    const bool last = pass == dimensions;
    const void* input = rows_.const_data_ptr();
    if (!chains_.defined()) flip();
    launch(rows_.device(),
           Blur{shape_, graph_, reverse_ ? dimensions - pass : pass,
                last ? 1 / (1 + std::ldexp(1.0, -dimensions)) : 1.0,
                last && channel_gains.defined() ? channel_gains.const_data_ptr() : nullptr, input,
                rows_.mutable_data_ptr(),
                chains_.defined() ? chains_.const_data_ptr<int>() : nullptr});
  }
}

void VertexRows::multiply(const at::Tensor& matrix) {
  if (backend_for(rows_.device()) == Backend::kCuda) {
    at::mm_out(spare_, rows_, matrix);
  } else {
    const at::Tensor dense = matrix.contiguous();
    launch_on_cpu(Mix{shape_, rows_.size(0), rows_.const_data_ptr(), dense.const_data_ptr(),
                      spare_.mutable_data_ptr()});
  }
  flip();
}

at::Tensor VertexRows::transposed_times(const VertexRows& other) const {
  const at::Tensor product =
      new_result(rows_, {shape_.channels, shape_.pitch()}, rows_.scalar_type());
  if (backend_for(rows_.device()) == Backend::kCuda) {
    product.copy_(rows_.t().mm(other.rows_).narrow(0, 0, shape_.channels));
  } else {
    launch_on_cpu(MixGradient{shape_, rows_.size(0), rows_.const_data_ptr(),
                              other.rows_.const_data_ptr(), product.mutable_data_ptr()});
  }
  return product.narrow(1, 0, shape_.channels);
}

void splat(const at::Tensor& values, const Terms& terms) {
  TensorScratch scratch(values);
  launch(values.device(), Splat{shape_of(values), field_of(values), terms, &scratch});
}

}  // namespace torch_gradops::lattice

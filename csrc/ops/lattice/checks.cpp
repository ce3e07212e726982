// Checks that a lattice belongs to the values that it is given with.
#include "core/lattice/jobs.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"

namespace torch_gradops::lattice {

void check_real(std::string_view op, std::string_view argument, const at::Tensor& tensor) {
  if (!c10::isIntegralType(tensor.scalar_type(), true))
    kernel_dtype(op, argument, tensor.scalar_type());
}

at::ScalarType result_type(std::string_view op, std::string_view argument,
                           const at::Tensor& tensor) {
  check_real(op, argument, tensor);
  return tensor.is_floating_point() ? tensor.scalar_type() : at::kFloat;
}

void check_lattice(std::string_view op, const at::Tensor& values, const at::Tensor& weights,
                   at::TensorList graph) {
  TORCH_CHECK_VALUE(graph.size() == kGraphTensors, op, ": lattice must be the ", kGraphTensors + 1,
                    " tensors that build_lattice returns, got ", graph.size() + 1);
  const at::Tensor &vertices = graph[0], &neighbors = graph[1], &order = graph[2],
                   &starts = graph[3];
  for (const at::Tensor* part : {&weights, &vertices, &neighbors, &order, &starts}) {
    TORCH_CHECK_VALUE(part->device() == values.device(), op,
                      ": lattice must be on the values' device, ", values.device(), ", got ",
                      part->device());
    TORCH_CHECK_TYPE(part == &weights ? part->is_floating_point() : part->scalar_type() == at::kInt,
                     op, ": lattice must hold floating weights and int32 indices, got ",
                     part->scalar_type());
  }
  const auto shape = vertices.sym_sizes();
  TORCH_CHECK_VALUE(
      vertices.dim() >= 2 && shape[1] >= 2 && !known_at_least(shape[1], kMostDimensions + 2) &&
          weights.sym_sizes() == shape && neighbors.dim() == 3 &&
          neighbors.sym_size(0) == shape[1] && neighbors.sym_size(2) == 2 && order.dim() == 1 &&
          starts.dim() == 1,
      op, ": lattice must have the shapes that build_lattice gave it, got weights ",
      weights.sym_sizes(), ", vertices ", shape, ", neighbors ", neighbors.sym_sizes(), ", order ",
      order.sym_sizes(), " and starts ", starts.sym_sizes());
  TORCH_CHECK_VALUE(values.dim() == vertices.dim() && values.sym_size(0) == shape[0] &&
                        values.sym_sizes().slice(2) == shape.slice(2),
                    op, ": values must be [N, C, *points] with the lattice's N = ", shape[0],
                    " and points ", shape.slice(2), ", got shape ", values.sym_sizes());
}

void check_lattice(std::string_view op, const at::Tensor& values, at::TensorList lattice) {
  TORCH_CHECK_VALUE(!lattice.empty(), op, ": lattice must come from build_lattice, got no tensors");
  check_lattice(op, values, lattice[0], lattice.slice(1));
}

}  // namespace torch_gradops::lattice

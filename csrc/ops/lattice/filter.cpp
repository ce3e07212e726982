// The operators that filter values on a built lattice.
//
// dot(g, slice(blur(splat(values)))) is linear in each of g, the values and the two sets of
// weights. Apply is its derivative by g and Correlate that by slice's weights. Swapping splat with
// slice and reversing the blur gives the other two, so these operators are each other's backward.
#include <ATen/ops/ones_like.h>

#include "ops/framework/device.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"
#include "ops/lattice/rows.h"

namespace torch_gradops {
namespace lattice {

constexpr std::string_view kFilter = "lattice_filter";

static void check_operands(const at::Tensor& values, const at::Tensor& weights,
                           at::TensorList graph) {
  check_lattice(kFilter, values, weights, graph);
  TORCH_CHECK_TYPE(
      values.scalar_type() == real_type(values.scalar_type()) && weights.dtype() == values.dtype(),
      kFilter, ": values and weights must both be float32 or float64, got ", values.dtype(),
      " and ", weights.dtype());
}

static VertexRows splat_and_blur(const at::Tensor& values, const at::Tensor& weights,
                                 const Graph& graph, bool reverse) {
  VertexRows rows;
  rows.reset(values, graph, reverse);
  const at::Tensor dense_weights = weights.contiguous();
  splat(dense(values), {1, {rows.term(dense_weights)}});
  rows.blur();
  return rows;
}

// What the two operators share: each is linear in each of its first three arguments.
template <typename Op>
struct Trilinear {
  static constexpr size_t kInputs = 3;

  static auto save(Wanted wanted, const at::Tensor& a, const at::Tensor& b, const at::Tensor& c,
                   at::TensorList graph, bool reverse) {
    return std::tuple(kept_if(wanted[1] || wanted[2], a), kept_if(wanted[0] || wanted[2], b),
                      kept_if(wanted[0] || wanted[1], c), graph[0], graph[1], graph[2], graph[3],
                      reverse);
  }

  static Tensors backward(const at::Tensor& grad, Wanted wanted, const at::Tensor& a,
                          const at::Tensor& b, const at::Tensor& c, const at::Tensor& vertices,
                          const at::Tensor& neighbors, const at::Tensor& order,
                          const at::Tensor& starts, bool reverse) {
    return Op::gradients(grad, wanted, a, b, c, {vertices, neighbors, order, starts}, reverse);
  }

  static at::Tensor tangent(const Tensors& tangents, const at::Tensor& a, const at::Tensor& b,
                            const at::Tensor& c, at::TensorList graph, bool reverse) {
    at::Tensor sum;
    if (tangents[0].defined()) accumulate(sum, call<Op>(tangents[0], b, c, graph, reverse));
    if (tangents[1].defined()) accumulate(sum, call<Op>(a, tangents[1], c, graph, reverse));
    if (tangents[2].defined()) accumulate(sum, call<Op>(a, b, tangents[2], graph, reverse));
    return sum;
  }
};

struct CorrelateOp : Trilinear<CorrelateOp> {
  static constexpr const char* kName = "_lattice_correlate";

  static at::Tensor compute(const at::Tensor& grad, const at::Tensor& values,
                            const at::Tensor& splat_weights, at::TensorList graph, bool reverse) {
    check_operands(values, splat_weights, graph);
    check_operands(grad, splat_weights, graph);
    TORCH_CHECK_VALUE(grad.sym_size(1) == values.sym_size(1), kFilter,
                      ": grad must have the values' shape ", values.sym_sizes(), ", got ",
                      grad.sym_sizes());
    at::Tensor result = new_result(values, splat_weights.sym_sizes(), values.scalar_type());
    if (values.is_meta()) return result;
    if (values.numel() == 0) return result.zero_();
    const DenseGraph held(graph);
    const VertexRows rows = splat_and_blur(values, splat_weights, held.whole(), reverse);
    const at::Tensor dense_grad = dense(grad);
    launch(values.device(),
           Correlate{shape_of(values), field_of(dense_grad), rows.term(result), false});
    return result;
  }

  static Tensors gradients(const at::Tensor& weights, Wanted wanted, const at::Tensor& grad,
                           const at::Tensor& values, const at::Tensor& splat_weights,
                           at::TensorList graph, bool reverse) {
    return {wanted[0] ? apply(values, {splat_weights, weights}, graph, reverse) : at::Tensor(),
            wanted[1] ? apply(grad, {weights, splat_weights}, graph, !reverse) : at::Tensor(),
            wanted[2] ? call<CorrelateOp>(values, grad, weights, graph, !reverse) : at::Tensor()};
  }
};

struct ApplyOp : Trilinear<ApplyOp> {
  static constexpr const char* kName = "_lattice_apply";

  static at::Tensor compute(const at::Tensor& values, const at::Tensor& splat_weights,
                            const at::Tensor& slice_weights, at::TensorList graph, bool reverse) {
    check_operands(values, splat_weights, graph);
    check_operands(values, slice_weights, graph);
    at::Tensor result = new_result(values, values.sym_sizes(), values.scalar_type(),
                                   values.suggest_memory_format());
    if (values.is_meta() || values.numel() == 0) return result;
    const DenseGraph held(graph);
    const VertexRows rows = splat_and_blur(values, splat_weights, held.whole(), reverse);
    const at::Tensor dense_weights = slice_weights.contiguous();
    launch(values.device(),
           Slice{shape_of(values), {1, {rows.term(dense_weights)}}, field_of(result)});
    return result;
  }

  static Tensors gradients(const at::Tensor& grad, Wanted wanted, const at::Tensor& values,
                           const at::Tensor& splat_weights, const at::Tensor& slice_weights,
                           at::TensorList graph, bool reverse) {
    return {
        wanted[0] ? apply(grad, {slice_weights, splat_weights}, graph, !reverse) : at::Tensor(),
        wanted[1] ? call<CorrelateOp>(values, grad, slice_weights, graph, !reverse) : at::Tensor(),
        wanted[2] ? call<CorrelateOp>(grad, values, splat_weights, graph, reverse) : at::Tensor()};
  }
};

at::Tensor apply(const at::Tensor& values, const Weights& weights, at::TensorList graph,
                 bool reverse) {
  return call<ApplyOp>(values, weights.splat, weights.slice, graph, reverse);
}

Weights normalized(at::TensorList lattice, std::string_view normalize, at::ScalarType real) {
  const at::Tensor weights = lattice[0].to(real);
  if (normalize == "none") return {weights, weights};
  TORCH_CHECK_VALUE(normalize == "after" || normalize == "before" || normalize == "symmetric",
                    kFilter,
                    ": normalize must be \"none\", \"after\", \"before\" or \"symmetric\", got \"",
                    normalize, "\"");
  const at::Tensor ones = at::ones_like(weights.narrow(1, 0, 1), at::MemoryFormat::Contiguous);
  const at::Tensor density = apply(ones, {weights, weights}, lattice.slice(1), false);
  const at::Tensor scaled = weights.div(normalize == "symmetric" ? density.sqrt() : density);
  return {normalize == "after" ? weights : scaled, normalize == "before" ? weights : scaled};
}

struct LatticeFilter {
  static constexpr const char* kName = "lattice_filter";

  static at::Tensor compute(const at::Tensor& values, at::TensorList lattice,
                            std::string_view normalize, bool transpose) {
    check_lattice(kName, values, lattice);
    const at::ScalarType type = result_type(kName, "values", values), real = real_type(type);
    Weights weights = normalized(lattice, normalize, real);
    if (transpose) std::swap(weights.splat, weights.slice);
    return apply(values.to(real), weights, lattice.slice(1), transpose).to(type);
  }
};

at::Tensor filter(const at::Tensor& values, at::TensorList lattice, std::string_view normalize,
                  bool transpose) {
  return call<LatticeFilter>(values, lattice, normalize, transpose);
}

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  define<ApplyOp>(library,
                  "(Tensor values, Tensor splat_weights, Tensor slice_weights, Tensor[] graph, "
                  "bool reverse) -> Tensor");
  define<CorrelateOp>(
      library,
      "(Tensor grad, Tensor values, Tensor splat_weights, Tensor[] graph, bool reverse) -> Tensor");
  define_composite<LatticeFilter>(
      library,
      "(Tensor values, Tensor[] lattice, str normalize=\"none\", bool transpose=False) -> Tensor");
}

}  // namespace lattice

at::Tensor lattice_filter(const at::Tensor& values, const Lattice& lattice,
                          std::string_view normalize, bool transpose) {
  const std::array parts{lattice.weights, lattice.vertices, lattice.neighbors, lattice.order,
                         lattice.starts};
  return lattice::filter(values, parts, normalize, transpose);
}

}  // namespace torch_gradops

// The operators that build a lattice: its graph, which has no derivative, and its weights.
#include "core/lattice/jobs.h"
#include "ops/framework/device.h"
#include "ops/framework/operator.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"

namespace torch_gradops {
namespace lattice {

constexpr std::string_view kBuild = "build_lattice";

static void check_features(const at::Tensor& features) {
  TORCH_CHECK_VALUE(features.dim() >= 2 && !known_below(features.sym_size(1), 1) &&
                        !known_at_least(features.sym_size(1), kMostDimensions + 1),
                    kBuild, ": features must be [N, D, *points] with D from 1 to ", kMostDimensions,
                    ", got shape ", features.sym_sizes());
  const c10::SymInt points = features.sym_numel() / features.sym_size(1);
  TORCH_CHECK_VALUE(
      !known_at_least(points, INT32_MAX) &&
          !known_at_least(points * (features.sym_size(1) + 1), int64_t{INT32_MAX} + 1),
      kBuild, ": features must have N x points x (D + 1) below 2^31, got shape ",
      features.sym_sizes());
}

static void check_real_features(const at::Tensor& features) {
  check_features(features);
  TORCH_CHECK_TYPE(features.scalar_type() == real_type(features.scalar_type()), kBuild,
                   ": features must be float32 or float64, got ", features.scalar_type());
}

static c10::SymDimVector shape_with(const at::Tensor& features, const c10::SymInt& planes) {
  c10::SymDimVector shape(features.sym_sizes());
  shape[1] = planes;
  return shape;
}

static Features describe(const at::Tensor& dense) {
  const auto dimensions = static_cast<int>(dense.size(1));
  return {dense.const_data_ptr(),
          kernel_dtype(kBuild, "features", dense.scalar_type()),
          static_cast<int>(dense.size(0)),
          static_cast<int>(dense.numel() / dense.size(0) / dimensions),
          dimensions,
          Scales::for_dimensions(dimensions)};
}

static void refuse_values(const at::Tensor& features, const c10::List<std::string>& sources) {
  for (int64_t j = 0; j < features.size(1); ++j) {
    const auto largest = features.select(1, j).abs().max().item<double>();
    const std::string source = sources.empty()
                                   ? "build_lattice: features"
                                   : sources.get(std::min<size_t>(j, sources.size() - 1));
    TORCH_CHECK_VALUE(largest <= kLargestFeature, source, " must be finite and at most ",
                      static_cast<int>(kLargestFeature), " in magnitude, got ", largest);
  }
}

// The number of vertices depends on the data, so Python's register_fake stands in for Meta.
struct MakeGraph {
  static constexpr const char* kName = "_lattice_graph";

  static Tensors compute(const at::Tensor& features, bool portable,
                         const c10::List<std::string>& sources) {
    check_real_features(features);
    const bool sorted = portable || backend_for(features.device()) == Backend::kCuda;
    const int64_t corners = features.size(1) + 1;
    const auto indices = [&](c10::SymIntArrayRef shape) {
      return new_result(features, shape, at::kInt);
    };
    const at::Tensor vertices = indices(shape_with(features, corners));
    const at::Tensor order = indices({sorted ? vertices.numel() : 0});
    at::Tensor neighbors, starts;
    const auto allocate = [&](int count) {
      neighbors = indices({corners, count, 2});
      starts = indices({sorted ? count + int64_t{1} : 0});
      return VertexTables{neighbors.mutable_data_ptr<int>(), starts.mutable_data_ptr<int>()};
    };
    if (features.numel() == 0) {
      allocate(0);
      return {vertices, neighbors, order, starts.zero_()};
    }
    const at::Tensor dense = features.contiguous();
    TensorScratch scratch(dense);
    launch(dense.device(),
           Build{describe(dense), vertices.mutable_data_ptr<int>(),
                 sorted ? order.mutable_data_ptr<int>() : nullptr, allocate, &scratch});
    if (!neighbors.defined()) refuse_values(dense, sources);
    return {vertices, neighbors, order, starts};
  }
};

static at::Tensor weigh(const at::Tensor& input, const at::Tensor& features, Weigh::Mode mode) {
  check_real_features(features);
  const bool gradient = mode == Weigh::Mode::kGradient;
  const auto shape = shape_with(features, features.sym_size(1) + (gradient ? 1 : 0));
  TORCH_CHECK_VALUE(input.sym_sizes().equals(shape) && input.dtype() == features.dtype() &&
                        input.device() == features.device(),
                    kBuild, ": a derivative must be ", features.dtype(), c10::SymIntArrayRef(shape),
                    " on ", features.device(), ", got ", input.dtype(), input.sym_sizes(), " on ",
                    input.device());
  at::Tensor result =
      new_result(features, shape_with(features, features.sym_size(1) + (gradient ? 0 : 1)),
                 features.scalar_type());
  if (features.is_meta() || features.numel() == 0) return result;
  const at::Tensor dense = features.contiguous();
  const at::Tensor dense_input = mode == Weigh::Mode::kWeights ? dense : input.contiguous();
  launch(dense.device(),
         Weigh{describe(dense), mode, dense_input.const_data_ptr(), result.mutable_data_ptr()});
  return result;
}

// The weights' Jacobian, or its transpose, times `change`. It is constant within a simplex, so the
// features get no gradient here.
struct WeightsJacobian : Linear<WeightsJacobian> {
  static constexpr const char* kName = "_lattice_weights_jacobian";

  static at::Tensor compute(const at::Tensor& change, const at::Tensor& features, bool transpose) {
    return weigh(change, features, transpose ? Weigh::Mode::kGradient : Weigh::Mode::kTangent);
  }
  static auto save(Wanted, const at::Tensor&, const at::Tensor& features, bool transpose) {
    return std::tuple(features, transpose);
  }
  static Tensors backward(const at::Tensor& grad, Wanted, const at::Tensor& features,
                          bool transpose) {
    return {call<WeightsJacobian>(grad, features, !transpose)};
  }
};

struct MakeWeights {
  static constexpr const char* kName = "_lattice_weights";
  static constexpr size_t kInputs = 1;

  static at::Tensor compute(const at::Tensor& features) {
    return weigh(features, features, Weigh::Mode::kWeights);
  }
  static auto save(Wanted, const at::Tensor& features) { return std::tuple(features); }
  static Tensors backward(const at::Tensor& grad, Wanted, const at::Tensor& features) {
    return {call<WeightsJacobian>(grad, features.detach(), true)};
  }
  static at::Tensor tangent(const Tensors& tangents, const at::Tensor& features) {
    return call<WeightsJacobian>(tangents[0], features.detach(), false);
  }
};

Tensors build(const at::Tensor& features, bool portable, const c10::List<std::string>& sources) {
  check_features(features);
  const at::Tensor real =
      features.to(real_type(result_type(kBuild, "features", features))).contiguous();
  Tensors lattice = call<MakeGraph>(real.detach(), portable, sources);
  lattice.insert(lattice.begin(), call<MakeWeights>(real));
  return lattice;
}

struct BuildLattice {
  static constexpr const char* kName = "build_lattice";

  static Tensors compute(const at::Tensor& features) {
    return build(features, true, c10::List<std::string>());
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  library.def(
      "_lattice_graph(Tensor features, bool portable, str[] sources) -> Tensor[]",
      {at::Tag::pt2_compliant_tag, at::Tag::dynamic_output_shape, at::Tag::cudagraph_unsafe});
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl(MakeGraph::kName, torch::dispatch(key, &MakeGraph::compute));
  }
  define<MakeWeights>(library, "(Tensor features) -> Tensor");
  define<WeightsJacobian>(library, "(Tensor change, Tensor features, bool transpose) -> Tensor");
  define_composite<BuildLattice>(library, "(Tensor features) -> Tensor[]");
}

}  // namespace lattice

Lattice build_lattice(const at::Tensor& features) {
  const Tensors parts = call<lattice::BuildLattice>(features);
  return {parts[0], parts[1], parts[2], parts[3], parts[4]};
}

}  // namespace torch_gradops

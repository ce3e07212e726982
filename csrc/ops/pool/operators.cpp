// The operators for TensorFlow's MaxPool and AvgPool, and their gradients, at each rank.
//
// They are opaque to tracing because SAME's padding depends on the parity of the image's sides: a
// traced call of ATen's pooling would hold for one parity only.
#include "torch_gradops/pool.h"

#include "ops/framework/operator.h"
#include "ops/pool/pooling.h"

// The trailing parameters of every operator here.
#define GRADOPS_POOL_PARAMETERS                                             \
  at::IntArrayRef ksize, at::IntArrayRef strides, std::string_view padding, \
      std::string_view data_format, at::IntArrayRef dilations,              \
      at::OptionalIntArrayRef explicit_paddings
#define GRADOPS_POOL_ARGUMENTS ksize, strides, padding, data_format, dilations, explicit_paddings

namespace torch_gradops {
namespace pool {

using at::Tensor;
using Sizes = c10::SymIntArrayRef;
using window::by_rank;

// Calls an operator with its leading arguments, and attributes that were saved.
template <typename Op, typename... Leading>
Tensor call_saved(at::IntArrayRef packed, const Leading&... leading) {
  return Pooling(Op::kName, packed).spread([&](GRADOPS_POOL_PARAMETERS) {
    return call<Op>(leading..., GRADOPS_POOL_ARGUMENTS);
  });
}

template <int kRank>
struct AvgPoolGrad;

template <int kRank>
struct AvgPool : Linear<AvgPool<kRank>> {
  static constexpr const char* kName = by_rank(kRank, {"avg_pool1d", "avg_pool2d", "avg_pool3d"});

  static Tensor compute(const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    window::check_rank(kName, "input", input.sym_sizes(), kRank, data_format);
    return Pooling(kName, kRank, GRADOPS_POOL_ARGUMENTS).average(input);
  }
  static auto save(Wanted, const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    const Pooling pooling(kName, kRank, GRADOPS_POOL_ARGUMENTS);
    return std::tuple(pooling.pack(), pooling.sides_of(input).vec());
  }
  static Tensors backward(const Tensor& grad, Wanted, at::IntArrayRef packed, Sizes input_size) {
    return {call_saved<AvgPoolGrad<kRank>>(packed, grad, input_size)};
  }
};

template <int kRank>
struct AvgPoolGrad : Linear<AvgPoolGrad<kRank>> {
  static constexpr const char* kName =
      by_rank(kRank, {"avg_pool1d_grad", "avg_pool2d_grad", "avg_pool3d_grad"});

  static Tensor compute(const Tensor& grad, Sizes input_size, GRADOPS_POOL_PARAMETERS) {
    return Pooling(kName, kRank, GRADOPS_POOL_ARGUMENTS).average_grad(grad, input_size);
  }
  static auto save(Wanted, const Tensor&, Sizes, GRADOPS_POOL_PARAMETERS) {
    return std::tuple(Pooling(kName, kRank, GRADOPS_POOL_ARGUMENTS).pack());
  }
  static Tensors backward(const Tensor& grad, Wanted, at::IntArrayRef packed) {
    return {call_saved<AvgPool<kRank>>(packed, grad)};
  }
};

template <int kRank>
struct MaxPoolGrad : Linear<MaxPoolGrad<kRank>> {
  static constexpr const char* kName =
      by_rank(kRank, {"max_pool1d_grad", "max_pool2d_grad", "max_pool3d_grad"});

  static Tensor compute(const Tensor& grad, const Tensor& indices, Sizes input_size,
                        GRADOPS_POOL_PARAMETERS) {
    return Pooling(kName, kRank, GRADOPS_POOL_ARGUMENTS).maximum_grad(grad, indices, input_size);
  }
  static auto save(Wanted, const Tensor&, const Tensor& indices, Sizes, GRADOPS_POOL_PARAMETERS) {
    return std::tuple(indices, Pooling(kName, kRank, GRADOPS_POOL_ARGUMENTS).pack());
  }
  static Tensors backward(const Tensor& grad, Wanted, const Tensor& indices,
                          at::IntArrayRef packed) {
    return {Pooling(kName, packed).take(grad, indices)};
  }
};

template <int kRank>
struct MaxPool {
  static constexpr const char* kName = by_rank(
      kRank, {"max_pool1d_with_indices", "max_pool2d_with_indices", "max_pool3d_with_indices"});
  static constexpr const char* kPublicName =
      by_rank(kRank, {"max_pool1d", "max_pool2d", "max_pool3d"});
  static constexpr size_t kInputs = 1;

  static std::tuple<Tensor, Tensor> compute(const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    window::check_rank(kPublicName, "input", input.sym_sizes(), kRank, data_format);
    return Pooling(kPublicName, kRank, GRADOPS_POOL_ARGUMENTS).maximum(input);
  }
  static auto save(Wanted, const Tensor& input, GRADOPS_POOL_PARAMETERS, const Tensor& indices) {
    const Pooling pooling(kPublicName, kRank, GRADOPS_POOL_ARGUMENTS);
    return std::tuple(indices, pooling.pack(), pooling.sides_of(input).vec());
  }
  static Tensors backward(const Tensor& grad, Wanted, const Tensor& indices, at::IntArrayRef packed,
                          Sizes input_size) {
    return {call_saved<MaxPoolGrad<kRank>>(packed, grad, indices, input_size)};
  }
  static Tensor tangent(const Tensors& tangents, const Tensor&, GRADOPS_POOL_PARAMETERS,
                        const Tensor& indices) {
    return Pooling(kPublicName, kRank, GRADOPS_POOL_ARGUMENTS).take(tangents[0], indices);
  }
};

template <int kRank>
struct MaxPoolValues {
  static constexpr const char* kName = MaxPool<kRank>::kPublicName;

  static Tensor compute(const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    return std::get<0>(call<MaxPool<kRank>>(input, GRADOPS_POOL_ARGUMENTS));
  }
};

namespace {

template <int kRank>
void define_rank(torch::Library& library) {
  const std::string rest = c10::str("int[] ksize, int[] strides, str padding, str data_format=\"",
                                    DataFormat::planar(kRank).name(),
                                    "\", int[] dilations=[1], int[]? explicit_paddings=None) -> ");
  define<AvgPool<kRank>>(library, "(Tensor input, " + rest + "Tensor");
  define<AvgPoolGrad<kRank>>(library, "(Tensor grad, SymInt[] input_size, " + rest + "Tensor");
  define<MaxPool<kRank>>(library, "(Tensor input, " + rest + "(Tensor, Tensor)");
  define<MaxPoolGrad<kRank>>(
      library, "(Tensor grad, Tensor indices, SymInt[] input_size, " + rest + "Tensor");
  define_composite<MaxPoolValues<kRank>>(library, "(Tensor input, " + rest + "Tensor");
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  define_rank<1>(library);
  define_rank<2>(library);
  define_rank<3>(library);
}

}  // namespace pool

#define GRADOPS_DEFINE_POOLS(rank)                                                 \
  at::Tensor max_pool##rank##d(const at::Tensor& input, GRADOPS_POOL_PARAMETERS) { \
    return call<pool::MaxPoolValues<(rank)>>(input, GRADOPS_POOL_ARGUMENTS);       \
  }                                                                                \
  at::Tensor avg_pool##rank##d(const at::Tensor& input, GRADOPS_POOL_PARAMETERS) { \
    return call<pool::AvgPool<(rank)>>(input, GRADOPS_POOL_ARGUMENTS);             \
  }

GRADOPS_DEFINE_POOLS(1)
GRADOPS_DEFINE_POOLS(2)
GRADOPS_DEFINE_POOLS(3)

}  // namespace torch_gradops

// The operators for TensorFlow's MaxPool and AvgPool, and their gradients.
//
// They are opaque to tracing because SAME's padding depends on the parity of the image's sides: a
// traced call of ATen's pooling would hold for one parity only.
#include "torch_gradops/pool.h"

#include "ops/framework/operator.h"
#include "ops/pool/windows.h"

// The trailing parameters of every operator here.
#define GRADOPS_POOL_PARAMETERS                                             \
  at::IntArrayRef ksize, at::IntArrayRef strides, std::string_view padding, \
      std::string_view data_format
#define GRADOPS_POOL_ARGUMENTS ksize, strides, padding, data_format

namespace torch_gradops {
namespace pool {

using at::Tensor;
using Sizes = c10::SymIntArrayRef;

// Every operator here saves the same: any indices, the input's sides and the attributes.
struct Pooling {
  static constexpr size_t kInputs = 1;

  static auto keep(const char* op, const Tensor& indices, Sizes sizes, GRADOPS_POOL_PARAMETERS) {
    const int height = sizes.size() == 2 ? 0 : DataFormat::parse(op, data_format).height;
    return std::tuple(indices, sizes[height], sizes[height + 1], ksize.vec(), strides.vec(),
                      std::string(padding), std::string(data_format));
  }
};

struct AvgPool : Pooling {
  static constexpr const char* kName = "avg_pool2d";

  static Tensor compute(const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    return Windows(kName, GRADOPS_POOL_ARGUMENTS).average(input);
  }
  static auto save(Wanted, const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    return keep(kName, {}, input.sym_sizes(), GRADOPS_POOL_ARGUMENTS);
  }
  static Tensors backward(const Tensor& grad, Wanted, const Tensor&, const c10::SymInt& height,
                          const c10::SymInt& width, GRADOPS_POOL_PARAMETERS);
  static Tensor tangent(const Tensors& tangents, const Tensor&, GRADOPS_POOL_PARAMETERS) {
    return call<AvgPool>(tangents[0], GRADOPS_POOL_ARGUMENTS);
  }
};

struct AvgPoolGrad : Pooling {
  static constexpr const char* kName = "avg_pool2d_grad";

  static Tensor compute(const Tensor& grad, Sizes input_size, GRADOPS_POOL_PARAMETERS) {
    return Windows(kName, GRADOPS_POOL_ARGUMENTS).average_grad(grad, input_size);
  }
  static auto save(Wanted, const Tensor&, Sizes input_size, GRADOPS_POOL_PARAMETERS) {
    return keep(kName, {}, input_size, GRADOPS_POOL_ARGUMENTS);
  }
  static Tensors backward(const Tensor& grad, Wanted, const Tensor&, const c10::SymInt&,
                          const c10::SymInt&, GRADOPS_POOL_PARAMETERS) {
    return {call<AvgPool>(grad, GRADOPS_POOL_ARGUMENTS)};
  }
  static Tensor tangent(const Tensors& tangents, const Tensor&, Sizes input_size,
                        GRADOPS_POOL_PARAMETERS) {
    return call<AvgPoolGrad>(tangents[0], input_size, GRADOPS_POOL_ARGUMENTS);
  }
};

Tensors AvgPool::backward(const Tensor& grad, Wanted, const Tensor&, const c10::SymInt& height,
                          const c10::SymInt& width, GRADOPS_POOL_PARAMETERS) {
  return {call<AvgPoolGrad>(grad, std::array{height, width}, GRADOPS_POOL_ARGUMENTS)};
}

struct MaxPoolGrad : Pooling {
  static constexpr const char* kName = "max_pool2d_grad";

  static Tensor compute(const Tensor& grad, const Tensor& indices, Sizes input_size,
                        GRADOPS_POOL_PARAMETERS) {
    return Windows(kName, GRADOPS_POOL_ARGUMENTS).maximum_grad(grad, indices, input_size);
  }
  static auto save(Wanted, const Tensor&, const Tensor& indices, Sizes input_size,
                   GRADOPS_POOL_PARAMETERS) {
    return keep(kName, indices, input_size, GRADOPS_POOL_ARGUMENTS);
  }
  static Tensors backward(const Tensor& grad, Wanted, const Tensor& indices, const c10::SymInt&,
                          const c10::SymInt&, GRADOPS_POOL_PARAMETERS) {
    return {Windows(kName, GRADOPS_POOL_ARGUMENTS).take(grad, indices)};
  }
  static Tensor tangent(const Tensors& tangents, const Tensor&, const Tensor& indices,
                        Sizes input_size, GRADOPS_POOL_PARAMETERS) {
    return call<MaxPoolGrad>(tangents[0], indices, input_size, GRADOPS_POOL_ARGUMENTS);
  }
};

struct MaxPool {
  static constexpr const char* kName = "max_pool2d_with_indices";
  static constexpr const char* kPublicName = "max_pool2d";

  static std::tuple<Tensor, Tensor> compute(const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    return Windows(kPublicName, GRADOPS_POOL_ARGUMENTS).maximum(input);
  }
};

struct MaxPoolValues {
  static constexpr const char* kName = MaxPool::kPublicName;

  static Tensor compute(const Tensor& input, GRADOPS_POOL_PARAMETERS) {
    return std::get<0>(call<MaxPool>(input, GRADOPS_POOL_ARGUMENTS));
  }
};

}  // namespace pool

// The common kernel has one result and saves only arguments. This one saves its second result.
template <>
struct autograd::Kernel<pool::MaxPool> {
  static Tensors backward(const at::Tensor& grad, Wanted, const Saved& saved) {
    using Fields = decltype(pool::Pooling::keep({}, {}, {}, {}, {}, {}, {}));
    const auto [indices, height, width, ksize, strides, padding, data_format] =
        saved.unpack<Fields>();
    return {
        call<pool::MaxPoolGrad>(grad, indices, std::array{height, width}, GRADOPS_POOL_ARGUMENTS)};
  }

  static std::tuple<at::Tensor, at::Tensor> apply(const at::Tensor& input,
                                                  GRADOPS_POOL_PARAMETERS) {
    constexpr const char* kName = pool::MaxPool::kPublicName;
    at::Tensor indices;
    const auto compute = [&] {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      at::Tensor values;
      std::tie(values, indices) = call<pool::MaxPool>(input, GRADOPS_POOL_ARGUMENTS);
      return values;
    };
    const auto save = [&](Wanted) {
      return Saved::pack(
          pool::Pooling::keep(kName, indices, input.sym_sizes(), GRADOPS_POOL_ARGUMENTS));
    };
    const auto tangent = [&](const Tensors& tangents, const Tensors&) {
      return pool::Windows(kName, GRADOPS_POOL_ARGUMENTS).take(tangents[0], indices);
    };
    const Call erased{input, save, compute};
    const Wanted wanted = wanted_gradients(input);
    const at::Tensor values = needs_plain_node(input) || wanted.none()
                                  ? apply_plain_node(kName, erased, backward, tangent)
                                  : Function<pool::MaxPool>::apply(erased.inputs, erased, wanted);
    return {values, indices};
  }
};

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  const std::string rest = "int[] ksize, int[] strides, str padding, str data_format=\"NCHW\") -> ";
  define<pool::AvgPool>(library, "(Tensor input, " + rest + "Tensor");
  define<pool::AvgPoolGrad>(library, "(Tensor grad, SymInt[] input_size, " + rest + "Tensor");
  define<pool::MaxPool>(library, "(Tensor input, " + rest + "(Tensor, Tensor)");
  define<pool::MaxPoolGrad>(
      library, "(Tensor grad, Tensor indices, SymInt[] input_size, " + rest + "Tensor");
  define_composite<pool::MaxPoolValues>(library, "(Tensor input, " + rest + "Tensor");
}

at::Tensor max_pool2d(const at::Tensor& input, GRADOPS_POOL_PARAMETERS) {
  return call<pool::MaxPoolValues>(input, GRADOPS_POOL_ARGUMENTS);
}

at::Tensor avg_pool2d(const at::Tensor& input, GRADOPS_POOL_PARAMETERS) {
  return call<pool::AvgPool>(input, GRADOPS_POOL_ARGUMENTS);
}

}  // namespace torch_gradops

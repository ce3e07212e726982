// The operators for TensorFlow's resizes and their gradients.
#include "torch_gradops/resize.h"

#include "ops/framework/operator.h"
#include "ops/resize/resample.h"

namespace torch_gradops {
namespace resizing {

// A resize is linear, so it and its adjoint are each other's backward, to every order. Each of
// these operators takes an image, a size, two options and a data format.
template <typename Op, typename Adjoint>
struct AdjointPair : Linear<Op> {
  template <typename Option>
  static auto save(Wanted, const at::Tensor& input, c10::SymIntArrayRef, Option option, bool flag,
                   std::string_view data_format) {
    using Kept = std::conditional_t<std::is_same_v<Option, bool>, bool, std::string>;
    const DataFormat format = DataFormat::parse(Op::kName, data_format);
    return std::tuple(input.sym_size(format.first_side), input.sym_size(format.first_side + 1),
                      Kept(option), flag, format.channels_first());
  }

  template <typename Option>
  static Tensors backward(const at::Tensor& grad, Wanted, const c10::SymInt& height,
                          const c10::SymInt& width, const Option& option, bool flag,
                          bool channels_first) {
    return {call<Adjoint>(grad, std::array{height, width}, option, flag,
                          channels_first ? "NCHW" : "NHWC")};
  }
};

// ResizeNearestNeighbor and ResizeBilinear.
template <Filter kFilter, bool kAdjoint>
struct Op : AdjointPair<Op<kFilter, kAdjoint>, Op<kFilter, !kAdjoint>> {
  static constexpr const char* kName =
      kFilter == Filter::kNearest
          ? (kAdjoint ? "resize_nearest_neighbor_grad" : "resize_nearest_neighbor")
          : (kAdjoint ? "resize_bilinear_grad" : "resize_bilinear");

  static at::Tensor compute(const at::Tensor& input, c10::SymIntArrayRef size, bool align_corners,
                            bool half_pixel_centers, std::string_view data_format) {
    TORCH_CHECK_VALUE(!(align_corners && half_pixel_centers), kName,
                      ": at most one of align_corners and half_pixel_centers may be set, got both");
    const Coordinates coordinates = align_corners        ? Coordinates::kAlignCorners
                                    : half_pixel_centers ? Coordinates::kHalfPixel
                                                         : Coordinates::kAsymmetric;
    const auto axis = [&](size_t, int sources, int targets) {
      return Axis::between(sources, targets, kFilter, coordinates);
    };
    return resample({kName, kAdjoint, DataFormat::parse(kName, data_format), 2, kFilter, axis},
                    input, size);
  }

  static void define_in(torch::Library& library) {
    define<Op>(library, Resampling::first_arguments(kAdjoint) +
                            "bool align_corners=False, bool half_pixel_centers=False, str "
                            "data_format=\"NCHW\") -> Tensor");
  }
};

static Filter filter_of(std::string_view op, std::string_view method, bool antialias) {
  if (method == "bilinear") return antialias ? Filter::kTriangle : Filter::kLinear;
  if (method == "bicubic") return antialias ? Filter::kKeys : Filter::kTabledKeys;
  if (method == "nearest") return Filter::kNearest;
  if (method == "area") return Filter::kCoverage;
  if (method == "lanczos3") return Filter::kLanczos3;
  if (method == "lanczos5") return Filter::kLanczos5;
  if (method == "gaussian") return Filter::kGaussian;
  TORCH_CHECK_VALUE(method == "mitchellcubic", op,
                    ": method must be nearest, bilinear, bicubic, area, lanczos3, "
                    "lanczos5, gaussian or mitchellcubic, got \"",
                    method, "\"");
  return Filter::kMitchell;
}

// tf.image.resize.
template <bool kAdjoint>
struct ByMethod : AdjointPair<ByMethod<kAdjoint>, ByMethod<!kAdjoint>> {
  static constexpr const char* kName = kAdjoint ? "resize_grad" : "resize";

  static at::Tensor compute(const at::Tensor& input, c10::SymIntArrayRef size,
                            std::string_view method, bool antialias, std::string_view data_format) {
    const Filter filter = filter_of(kName, method, antialias);
    const auto make_axis = [&](size_t, int sources, int targets) {
      Axis axis = Axis::between(sources, targets, filter, Coordinates::kHalfPixel);
      if (filter >= Filter::kTriangle) {
        // TensorFlow's ScaleAndTranslate is given the ratio the other way up.
        axis.scale = 1 / (static_cast<float>(targets) / static_cast<float>(sources));
        axis.antialias = antialias;
      }
      return axis;
    };
    return resample({kName, kAdjoint, DataFormat::parse(kName, data_format), 2, filter, make_axis},
                    input, size);
  }

  static void define_in(torch::Library& library) {
    define<ByMethod>(
        library,
        Resampling::first_arguments(kAdjoint) +
            "str method=\"bilinear\", bool antialias=False, str data_format=\"NCHW\") -> Tensor");
  }
};

using NearestNeighbor = Op<Filter::kNearest, false>;
using NearestNeighborGrad = Op<Filter::kNearest, true>;
using Bilinear = Op<Filter::kLinear, false>;
using BilinearGrad = Op<Filter::kLinear, true>;

TORCH_LIBRARY_FRAGMENT(torch_gradops, library) {
  NearestNeighbor::define_in(library);
  NearestNeighborGrad::define_in(library);
  Bilinear::define_in(library);
  BilinearGrad::define_in(library);
  ByMethod<false>::define_in(library);
  ByMethod<true>::define_in(library);
}

}  // namespace resizing

at::Tensor resize_nearest_neighbor(const at::Tensor& input, at::IntArrayRef size,
                                   bool align_corners, bool half_pixel_centers,
                                   std::string_view data_format) {
  return call<resizing::NearestNeighbor>(input, c10::fromIntArrayRefSlow(size), align_corners,
                                         half_pixel_centers, data_format);
}

at::Tensor resize_bilinear(const at::Tensor& input, at::IntArrayRef size, bool align_corners,
                           bool half_pixel_centers, std::string_view data_format) {
  return call<resizing::Bilinear>(input, c10::fromIntArrayRefSlow(size), align_corners,
                                  half_pixel_centers, data_format);
}

at::Tensor resize_nearest_neighbor_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                                        bool align_corners, bool half_pixel_centers,
                                        std::string_view data_format) {
  return call<resizing::NearestNeighborGrad>(grad, c10::fromIntArrayRefSlow(input_size),
                                             align_corners, half_pixel_centers, data_format);
}

at::Tensor resize_bilinear_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                                bool align_corners, bool half_pixel_centers,
                                std::string_view data_format) {
  return call<resizing::BilinearGrad>(grad, c10::fromIntArrayRefSlow(input_size), align_corners,
                                      half_pixel_centers, data_format);
}

at::Tensor resize(const at::Tensor& input, at::IntArrayRef size, std::string_view method,
                  bool antialias, std::string_view data_format) {
  return call<resizing::ByMethod<false>>(input, c10::fromIntArrayRefSlow(size), method, antialias,
                                         data_format);
}

at::Tensor resize_grad(const at::Tensor& grad, at::IntArrayRef input_size, std::string_view method,
                       bool antialias, std::string_view data_format) {
  return call<resizing::ByMethod<true>>(grad, c10::fromIntArrayRefSlow(input_size), method,
                                        antialias, data_format);
}

}  // namespace torch_gradops

// The operators for TensorFlow's ResizeNearestNeighbor and ResizeBilinear, and their gradients.
#include "torch_gradops/resize.h"

#include "ops/operator.h"
#include "ops/resample.h"

namespace torch_gradops {
namespace resize {

// A resize is linear, so it and its adjoint are each other's backward, to every order.
template <Filter kFilter, bool kAdjoint>
struct Op : Linear<Op<kFilter, kAdjoint>> {
  static constexpr const char* kName =
      kFilter == Filter::kNearest
          ? (kAdjoint ? "resize_nearest_neighbor_grad" : "resize_nearest_neighbor")
          : (kAdjoint ? "resize_bilinear_grad" : "resize_bilinear");
  static constexpr const char* kInputName = kAdjoint ? "grad" : "input";
  static constexpr const char* kSizeName = kAdjoint ? "input_size" : "size";

  static at::Tensor compute(const at::Tensor& input, c10::SymIntArrayRef size, bool align_corners,
                            bool half_pixel_centers, std::string_view data_format) {
    TORCH_CHECK_VALUE(!(align_corners && half_pixel_centers), kName,
                      ": at most one of align_corners and half_pixel_centers may be set, got both");
    const Coordinates coordinates = align_corners        ? Coordinates::kAlignCorners
                                    : half_pixel_centers ? Coordinates::kHalfPixel
                                                         : Coordinates::kAsymmetric;
    return resample({kName, kInputName, kSizeName, DataFormat::parse(kName, data_format), kFilter,
                     coordinates, kAdjoint},
                    input, size);
  }

  static auto save(Wanted, const at::Tensor& input, c10::SymIntArrayRef, bool align_corners,
                   bool half_pixel_centers, std::string_view data_format) {
    const DataFormat format = DataFormat::parse(kName, data_format);
    return std::tuple(input.sym_size(format.height), input.sym_size(format.width()), align_corners,
                      half_pixel_centers, format.channels_first());
  }

  static Tensors backward(const at::Tensor& grad, Wanted, const c10::SymInt& height,
                          const c10::SymInt& width, bool align_corners, bool half_pixel_centers,
                          bool channels_first) {
    return {call<Op<kFilter, !kAdjoint>>(grad, std::array{height, width}, align_corners,
                                         half_pixel_centers, channels_first ? "NCHW" : "NHWC")};
  }

  static void define_in(torch::Library& library) {
    define<Op>(library, c10::str("(Tensor ", kInputName, ", SymInt[] ", kSizeName,
                                 ", bool align_corners=False, bool half_pixel_centers=False, "
                                 "str data_format=\"NCHW\") -> Tensor"));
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
}

}  // namespace resize

at::Tensor resize_nearest_neighbor(const at::Tensor& input, at::IntArrayRef size,
                                   bool align_corners, bool half_pixel_centers,
                                   std::string_view data_format) {
  return call<resize::NearestNeighbor>(input, c10::fromIntArrayRefSlow(size), align_corners,
                                       half_pixel_centers, data_format);
}

at::Tensor resize_bilinear(const at::Tensor& input, at::IntArrayRef size, bool align_corners,
                           bool half_pixel_centers, std::string_view data_format) {
  return call<resize::Bilinear>(input, c10::fromIntArrayRefSlow(size), align_corners,
                                half_pixel_centers, data_format);
}

at::Tensor resize_nearest_neighbor_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                                        bool align_corners, bool half_pixel_centers,
                                        std::string_view data_format) {
  return call<resize::NearestNeighborGrad>(grad, c10::fromIntArrayRefSlow(input_size),
                                           align_corners, half_pixel_centers, data_format);
}

at::Tensor resize_bilinear_grad(const at::Tensor& grad, at::IntArrayRef input_size,
                                bool align_corners, bool half_pixel_centers,
                                std::string_view data_format) {
  return call<resize::BilinearGrad>(grad, c10::fromIntArrayRefSlow(input_size), align_corners,
                                    half_pixel_centers, data_format);
}

}  // namespace torch_gradops

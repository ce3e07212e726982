// What the lattice's operators offer each other and the CRFs.
//
// Operators pass a lattice as a list of tensors in the order of Lattice's fields. Its graph is that
// list without the weights.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

#include "torch_gradops/lattice.h"

namespace torch_gradops::lattice {

inline constexpr size_t kGraphTensors = 4;

// A public function that builds an image's lattice, so that errors can speak in its names.
struct Caller {
  std::string_view op, values, image;
  double theta_beta = 0;  // its default for uint8 images, if it has one

  // While the library loads.
  static void add(const Caller& caller);
  static const Caller& named(std::string_view op);
};

// The type that values are filtered in.
inline at::ScalarType real_type(at::ScalarType type) {
  return type == at::kDouble ? at::kDouble : at::kFloat;
}

// Throws for a type that is neither an integer nor one of the four floating ones.
void check_real(std::string_view op, std::string_view argument, const at::Tensor& tensor);

// The type of a result computed from a tensor, after check_real.
at::ScalarType result_type(std::string_view op, std::string_view argument,
                           const at::Tensor& tensor);

// Throws unless the graph and these weights of its corners fit the values.
void check_lattice(std::string_view op, const at::Tensor& values, const at::Tensor& weights,
                   at::TensorList graph);
void check_lattice(std::string_view op, const at::Tensor& values, at::TensorList lattice);

// `sources` says, for an error, what each feature was made from. With `portable`, a lattice built
// on the CPU also gets the sorted entries that only CUDA needs.
std::vector<at::Tensor> build(const at::Tensor& features, bool portable,
                              const c10::List<std::string>& sources);

// Throws unless the values and the image, as `op` names them, are images of the same size.
void check_images(std::string_view op, const at::Tensor& values, const at::Tensor& image);

// [N, D, *sides]: the pixels' positions from the column out, then their channels, each divided by
// its width. An empty list of widths leaves those features out.
at::Tensor image_features(const at::Tensor& image, at::ArrayRef<double> position_widths,
                          at::ArrayRef<double> color_widths, bool float64);

// The spatial or bilateral lattice for the public function `op`.
std::vector<at::Tensor> image_lattice(std::string_view op, const at::Tensor& values,
                                      const at::Tensor& image, bool bilateral,
                                      const Theta& position, const Theta& color = {});

// Normalisation is folded into the corners' weights, so it costs no pass over the values.
struct Weights {
  at::Tensor splat;
  at::Tensor slice;
};
Weights normalized(at::TensorList lattice, std::string_view normalize, at::ScalarType real);

// Splat, blur and slice, differentiable to any order. `reverse` blurs from the last axis.
at::Tensor apply(const at::Tensor& values, const Weights& weights, at::TensorList graph,
                 bool reverse);

// The lattice_filter operator.
at::Tensor filter(const at::Tensor& values, at::TensorList lattice, std::string_view normalize,
                  bool transpose);

}  // namespace torch_gradops::lattice

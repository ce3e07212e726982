// The mean-field loop and its hand-written backward, on checked tensors.
//
//   z = logits;  repeat:  z = logits + the sum over two lattices of mix * filter(softmax(z))
//
// Each iteration is one slice, which includes the softmax, and one splat, for both lattices at
// once. The label matrices act on the vertices, which are fewer than the pixels.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace torch_gradops::crf {

// The differentiable inputs: the logits, then these three for each lattice.
enum class Role : uint8_t { kMix, kSplatWeights, kSliceWeights };
inline constexpr size_t kLattices = 2, kInputs = 1 + 3 * kLattices;

inline constexpr int64_t kMostIterations = INT32_MAX;

constexpr size_t input_index(size_t lattice, Role role) {
  return 1 + 3 * lattice + static_cast<size_t>(role);
}

// A point with a logit of NaN or plus infinity would spread NaN over its whole image. It goes
// through the loop with every label ruled out, and its own result and gradient are NaN. Returns [N,
// 1, *points].
at::Tensor spoiled_points(const at::Tensor& logits);

struct MeanField {
  at::TensorList inputs;  // logits [N, C, *points]; a mix is [C] or [C, C]
  at::TensorList graphs;  // one lattice's, then the other's
  int64_t iterations;
  bool softmax;  // of the result

  // The probabilities that backward needs, stacked by iteration.
  c10::SymDimVector history_shape() const;

  // `history` is undefined for inference.
  void forward(const at::Tensor& result, const at::Tensor& history) const;

  // Adds to `grads`, which are dense, and undefined where not wanted. The logits' is always wanted.
  void backward(const at::Tensor& grad, const at::Tensor& history,
                const std::vector<at::Tensor>& grads) const;
};

}  // namespace torch_gradops::crf

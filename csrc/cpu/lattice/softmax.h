// A softmax and its gradient over tiles held as planes, where every lane is a different point.
#pragma once

#include <limits>

#include "cpu/lattice/tiles.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

template <typename Real>
void softmax(const Tiles<Real>& tiles) {
  using V = Vec<Real>;
  constexpr int64_t kStep = kLanes<Real>;
  const int64_t end = tiles.channels() * kStep;
  for (int index = 0; index < tiles.tiles(); ++index) {
    Real* tile = tiles.tile(index);
    V largest(std::numeric_limits<Real>::lowest()), sum(0);
    for (int64_t at = 0; at < end; at += kStep)
      largest = at::vec::clamp_min(largest, load_vec(tile + at));
    for (int64_t at = 0; at < end; at += kStep) {
      const V shifted = load_vec(tile + at) - largest;
      // The fast exponential does not keep a NaN.
      const V power = shifted.exp_u20() | shifted.isnan();
      store_vec(tile + at, power);
      sum = sum + power;
    }
    const V scale = V(1) / at::vec::maximum(sum, V(1));
    for (int64_t at = 0; at < end; at += kStep) store_vec(tile + at, load_vec(tile + at) * scale);
  }
}

// Turns the probabilities' gradient, in `tiles`, into the logits'.
template <typename Real>
void softmax_gradient(const Tiles<Real>& tiles, const lattice::Field& probabilities) {
  for (int index = 0; index < tiles.tiles(); ++index) store_vec(tiles.spare(index), Vec<Real>(0));
  tiles.for_each_plane(probabilities, [](const Real* grad, const Real* q, auto lanes, Real* mean) {
    store_vec(mean, at::vec::fmadd(load_vec(q, lanes), load_vec(grad), load_vec(mean)));
  });
  tiles.for_each_plane(probabilities, [](Real* grad, const Real* q, auto lanes, const Real* mean) {
    store_vec(grad, load_vec(q, lanes) * (load_vec(grad) - load_vec(mean)));
  });
}

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

#include "ops/crf/loop.h"

#include <ATen/ops/constant_pad_nd.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "ops/framework/device.h"
#include "ops/framework/tensors.h"
#include "ops/lattice/internal.h"
#include "ops/lattice/rows.h"

namespace torch_gradops::crf {
namespace {

using namespace lattice;
using Finish = Slice::Finish;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A run of images that go through the loop together.
struct Images {
  int64_t first, count;

  at::Tensor of(const at::Tensor& tensor) const {
    return tensor.size(0) == count ? tensor : tensor.narrow(0, first, count);
  }
};

// One lattice's part of the loop.
struct Pairwise {
  Pairwise(const MeanField& loop, size_t index, int64_t pitch)
      : graph(loop.graphs.slice(index * kGraphTensors, kGraphTensors)),
        splat_weights(loop.inputs[input_index(index, Role::kSplatWeights)].contiguous()),
        slice_weights(loop.inputs[input_index(index, Role::kSliceWeights)].contiguous()) {
    const at::Tensor& given = loop.inputs[input_index(index, Role::kMix)];
    const std::array<int64_t, 4> padding{0, pitch - given.size(0), 0, pitch - given.size(0)};
    mix = at::constant_pad_nd(given, at::IntArrayRef(padding.data(), 2 * given.dim())).contiguous();
  }

  void blur_and_mix(VertexRows& rows) const {
    rows.blur(mix.dim() == 1 ? mix : at::Tensor());
    if (mix.dim() == 2) rows.multiply(mix.t());
  }

  DenseGraph graph;
  at::Tensor splat_weights, slice_weights;
  at::Tensor mix;  // padded to the rows' pitch
  VertexRows rows, adjoint_rows;
};

class Loop {
 public:
  explicit Loop(const MeanField& job)
      : job_(job),
        logits_(job.inputs[0]),
        shape_(shape_of(logits_)),
        on_gpu_(backend_for(logits_.device()) == Backend::kCuda),
        // The CPU takes one large image at a time, so that its vertices stay in cache.
        run_length_(on_gpu_ ? shape_.batch
                            : std::clamp((1 << 17) / shape_.points, 1, shape_.batch)),
        lattices_{Pairwise(job, 0, shape_.pitch()), Pairwise(job, 1, shape_.pitch())} {}

  template <typename Body>
  void for_each_run(const Body& body) {
    for (int64_t first = 0; first < shape_.batch; first += run_length_) {
      images_ = {first, std::min<int64_t>(run_length_, shape_.batch - first)};
      body();
    }
  }

  void forward(const at::Tensor& result, const at::Tensor& history) {
    const at::Tensor spoiled = spoiled_in_run(), output = images_.of(result);
    const at::Tensor logits = dense_except(logits_, spoiled, -kInfinity);
    for (Pairwise& lattice : lattices_)
      lattice.rows.reset(logits, graph_of(lattice), /*reverse=*/false, job_.iterations);
    const auto kept = [&](int64_t step) {
      return history.defined() ? images_.of(history[step]) : at::Tensor();
    };
    Slice slice{shape_of(logits), {}, {}, Finish::kSoftmax, field_of(logits)};
    for (int64_t step = 0; step < job_.iterations; ++step) {
      slice_and_splat(slice, kept(step), &Pairwise::rows, &Pairwise::splat_weights);
      for (Pairwise& lattice : lattices_) lattice.blur_and_mix(lattice.rows);
      slice.terms = terms(&Pairwise::rows, &Pairwise::slice_weights);
    }
    slice.finish = job_.softmax ? Finish::kSoftmax : Finish::kNone;
    slice.output = field_of(output);
    launch(output.device(), slice);
    if (job_.softmax && history.defined()) kept(job_.iterations).copy_(output);
    if (spoiled.defined()) output.masked_fill_(spoiled, kNaN);
  }

  void backward(const at::Tensor& upstream, const at::Tensor& history,
                const std::vector<at::Tensor>& grads) {
    const at::Tensor spoiled = spoiled_in_run(), total = images_.of(grads[0]);
    const at::Tensor addend = dense_except(upstream, spoiled, 0);
    const auto wanted = [&](Role role) {
      return grads[input_index(0, role)].defined() || grads[input_index(1, role)].defined();
    };
    const bool needs_rows = wanted(Role::kMix) || wanted(Role::kSliceWeights);
    const at::Tensor grad = on_gpu_ || wanted(Role::kSliceWeights) ? working() : at::Tensor();
    for (Pairwise& lattice : lattices_) {
      lattice.adjoint_rows.reset(total, graph_of(lattice), /*reverse=*/true, job_.iterations);
      if (needs_rows) lattice.rows.reset(total, graph_of(lattice), /*reverse=*/false);
    }
    Slice slice{shape_of(total), {}, {}, Finish::kNone, field_of(addend), {}, field_of(total)};
    const auto through_softmax = [&](const at::Tensor& probabilities) {
      slice.finish = Finish::kSoftmaxGradient;
      slice.probabilities = field_of(probabilities);
    };
    if (job_.softmax) through_softmax(images_.of(history[job_.iterations]));
    for (int64_t step = job_.iterations - 1; step >= 0; --step) {
      slice_and_splat(slice, grad, &Pairwise::adjoint_rows, &Pairwise::slice_weights);
      const at::Tensor probabilities = images_.of(history[step]);
      if (needs_rows) splat(probabilities, terms(&Pairwise::rows, &Pairwise::splat_weights));
      for (size_t index = 0; index < kLattices; ++index)
        step_back(index, grad, probabilities, grads);
      slice.addend = {};
      slice.terms = terms(&Pairwise::adjoint_rows, &Pairwise::splat_weights);
      through_softmax(probabilities);
    }
    launch(total.device(), slice);
    if (spoiled.defined()) total.masked_fill_(spoiled, kNaN);
  }

 private:
  // Undefined if there are none, which only the CPU can tell without waiting.
  at::Tensor spoiled_in_run() const {
    const at::Tensor logits = images_.of(logits_);
    if (!on_gpu_ && logits.max().item<double>() < kInfinity) return {};
    return spoiled_points(logits);
  }

  // This run's images of a field, with `value` at the spoiled points.
  at::Tensor dense_except(const at::Tensor& field, const at::Tensor& spoiled, double value) const {
    const at::Tensor run = images_.of(field);
    return (spoiled.defined() ? run.masked_fill(spoiled, value) : run).contiguous();
  }

  // Splats the slice's result onto fresh rows, and also stores it in `output` if that is defined.
  void slice_and_splat(Slice slice, at::Tensor output, VertexRows Pairwise::* rows,
                       at::Tensor Pairwise::* weights) {
    if (on_gpu_ && !output.defined()) output = working();
    if (output.defined()) slice.output = field_of(output);
    for (Pairwise& lattice : lattices_) (lattice.*rows).flip();
    if (!on_gpu_) return launch_on_cpu(SliceAndSplat{slice, terms(rows, weights)});
    launch(output.device(), slice);
    splat(output, terms(rows, weights));
  }

  // Takes one lattice's splatted gradient back through its mix and blur.
  void step_back(size_t index, const at::Tensor& grad, const at::Tensor& probabilities,
                 const std::vector<at::Tensor>& grads) {
    Pairwise& lattice = lattices_[index];
    const auto grad_of = [&](Role role) { return grads[input_index(index, role)]; };
    const auto correlate = [&](const at::Tensor& values, const VertexRows& rows, Role role) {
      launch(values.device(), Correlate{shape_of(values), field_of(values),
                                        rows.term(images_.of(grad_of(role))), true});
    };
    VertexRows& adjoint = lattice.adjoint_rows;
    adjoint.blur();
    if (const at::Tensor mix = grad_of(Role::kMix); mix.defined()) {
      const at::Tensor full = adjoint.transposed_times(lattice.rows);
      mix.add_(mix.dim() == 1 ? full.diagonal() : full);
    }
    if (grad_of(Role::kSliceWeights).defined()) {
      lattice.blur_and_mix(lattice.rows);
      correlate(grad, lattice.rows, Role::kSliceWeights);
    }
    lattice.mix.dim() == 1 ? void(adjoint.tensor().mul_(lattice.mix))
                           : adjoint.multiply(lattice.mix);
    if (grad_of(Role::kSplatWeights).defined())
      correlate(probabilities, adjoint, Role::kSplatWeights);
  }

  Graph graph_of(const Pairwise& lattice) const {
    return on_gpu_ ? lattice.graph.whole() : lattice.graph.images(images_.first, images_.count);
  }

  Terms terms(VertexRows Pairwise::* rows, at::Tensor Pairwise::* weights) const {
    const auto term = [&](const Pairwise& lattice) {
      return (lattice.*rows).term(images_.of(lattice.*weights));
    };
    return {2, {term(lattices_[0]), term(lattices_[1])}};
  }

  // Room for one field. CUDA splats from padded rows, and the CPU's softmax works on planes.
  at::Tensor working() {
    const int64_t points = shape_.points, channels = shape_.channels;
    const auto shape = on_gpu_ ? std::array<c10::SymInt, 3>{run_length_, points, shape_.pitch()}
                               : std::array<c10::SymInt, 3>{run_length_, channels, points};
    if (!working_.defined()) working_ = new_result(logits_, shape, logits_.scalar_type());
    return on_gpu_ ? working_.narrow(2, 0, channels).mT() : working_.narrow(0, 0, images_.count);
  }

  const c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  const MeanField& job_;
  at::Tensor logits_;
  Shape shape_;
  bool on_gpu_;
  int run_length_;
  std::array<Pairwise, kLattices> lattices_;
  Images images_{};
  at::Tensor working_;
};

}  // namespace

at::Tensor spoiled_points(const at::Tensor& logits) {
  return logits.amax(1, true).lt(kInfinity).logical_not();
}

c10::SymDimVector MeanField::history_shape() const {
  c10::SymDimVector shape(inputs[0].sym_sizes());
  shape.insert(shape.begin(), iterations + softmax);
  return shape;
}

void MeanField::forward(const at::Tensor& result, const at::Tensor& history) const {
  Loop loop(*this);
  loop.for_each_run([&] { loop.forward(result, history); });
}

void MeanField::backward(const at::Tensor& grad, const at::Tensor& history,
                         const std::vector<at::Tensor>& grads) const {
  Loop loop(*this);
  loop.for_each_run([&] { loop.backward(grad, history, grads); });
}

}  // namespace torch_gradops::crf

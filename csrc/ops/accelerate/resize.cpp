// Takes ATen's upsample operators, forward and backward.
//
//   forward:   (self, output_size, [align_corners], a scale for each axis)
//   backward:  (grad_output, output_size, input_size, [align_corners], a scale for each axis)
#include "ops/accelerate/hook.h"
#include "ops/accelerate/worth.h"
#include "ops/resize/interpolate_map.h"
#include "ops/window/layout.h"

namespace torch_gradops::acceleration {
namespace {

using resizing::Filter;
using resizing::Mode;

struct Upsample {
  const Mode& mode;
  size_t axes;
  bool antialias;
  bool backward;

  bool operator()(AtenCall& call) const {
    const at::Tensor& given = call.tensor(0);
    if (!is_plain(given, axes + 2)) return false;
    const at::DimVector output = call.ints(1);
    const at::DimVector input = backward ? call.ints(2) : at::DimVector(given.sizes());
    if (output.size() != axes || input.size() != axes + 2) return false;
    const at::IntArrayRef sources = at::IntArrayRef(input).slice(2), targets = output;
    if (backward && (given.sizes().slice(2) != targets ||
                     given.sizes().slice(0, 2) != at::IntArrayRef(input).slice(0, 2)))
      return false;
    if (!resizing::fits_limits(given, sources, targets)) return false;
    // PyTorch refuses these on the CPU.
    if (antialias && given.is_cpu() && given.element_size() == 2) return false;

    const size_t corners_at = backward ? 3 : 2, factors_at = corners_at + mode.has_corners();
    const bool align_corners = mode.has_corners() && call[corners_at].toBool();
    if (align_corners && mode.name == "lanczos") return false;
    c10::SmallVector<double, 3> factors;
    bool keeps_a_scaled_side = false;
    for (size_t i = 0; i < axes; ++i) {
      if (call[factors_at + i].isNone()) continue;
      const double factor = factors.emplace_back(call[factors_at + i].toDouble());
      if (std::floor(sources[i] * factor) != targets[i]) return false;
      keeps_a_scaled_side |= factor != 1 && sources[i] == targets[i];
    }
    if (!factors.empty() && factors.size() != axes) return false;
    const bool blends = mode.filter != Filter::kNearest;
    // There PyTorch's backward is not its forward's adjoint, as ours always is.
    const bool differs = keeps_a_scaled_side || sources == targets;
    if (!(backward && blends && must_be_repeatable(given)) &&
        (differs || !resize_is_faster(given, sources, targets,
                                      antialias ? Filter::kTriangle : mode.filter, backward)))
      return false;

    return call.accept([&] {
      // On the CPU, nearest's backward always picks as the kernel for whole pixels does.
      const resizing::TorchResize resize{.op = "interpolate",
                                         .mode = mode,
                                         .adjoint = backward,
                                         .factors = factors,
                                         .align_corners = align_corners,
                                         .antialias = antialias,
                                         .interleaved = resizing::is_interleaved(given),
                                         .always_by_pixel = backward};
      const at::Tensor result =
          resize(given, c10::fromIntArrayRefSlow(backward ? sources : targets));
      return Stack{window::with_exact_strides(result, mode.aten_layout(given, backward))};
    });
  }
};

}  // namespace

std::vector<Taker> resize_takers() {
  std::vector<Taker> takers;
  for (const Mode& mode : Mode::all()) {
    for (size_t axes = 1; axes <= 3 && mode.filter != Filter::kBins; ++axes) {
      for (const bool antialias : {false, true}) {
        if (!mode.takes(axes, antialias)) continue;
        const std::string op = mode.aten_op(axes, antialias);
        takers.push_back({op, Upsample{mode, axes, antialias, false}});
        takers.push_back({op + "_backward", Upsample{mode, axes, antialias, true}});
      }
    }
  }
  return takers;
}

}  // namespace torch_gradops::acceleration

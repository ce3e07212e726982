// Takes the passes of ATen's convolutions for which our kernels are faster.
//
//   _convolution:          (input, weight, bias, stride, padding, dilation, transposed, ...)
//   convolution_backward:  (grad_output, input, weight, bias_sizes, stride, ..., output_mask)
#include "ops/accelerate/hook.h"
#include "ops/accelerate/worth.h"
#include "ops/conv/pass.h"
#include "ops/framework/internals.h"

namespace torch_gradops::acceleration {
namespace {

using conv::Pass;
using conv::Route;

// A call's layer, as the plain convolution that it is, or is the transpose of.
class AtenLayer {
 public:
  // Its attributes start at `first`. Nothing unless ATen accepts the layer, and it is within our
  // limits.
  static std::optional<AtenLayer> read(const AtenCall& call, const at::Tensor& input,
                                       const at::Tensor& weight, size_t first) {
    const int64_t dims = input.dim(), groups = call[first + 5].toInt();
    if (dims < 3 || dims > 5 || !is_plain(input, dims) || !goes_with(weight, input, dims) ||
        groups < 1 || weight.size(0) % groups != 0 || weight.numel() >= window::kSideLimit)
      return {};
    AtenLayer layer(input, weight, call[first + 3].toBool());
    if (input.size(1) != (layer.transposed_ ? weight.size(0) : weight.size(1) * groups)) return {};
    conv::Convolution& job = layer.job_;
    job.batch = input.size(0);
    job.groups = static_cast<int>(groups);
    job.in_channels = static_cast<int>(weight.size(1));
    job.out_channels = static_cast<int>(weight.size(0) / groups);
    job.dtype = kernel_dtype("convolution", "input", input.scalar_type());
    const std::array lists{call[first].toListRef(), call[first + 1].toListRef(),
                           call[first + 2].toListRef(), call[first + 4].toListRef()};
    for (const auto& list : lists) {
      if (list.size() != 1 && std::ssize(list) != dims - 2) return {};
    }
    for (int64_t dim = 2; dim < dims; ++dim) {
      const auto of = [&](int i) { return lists[i][lists[i].size() == 1 ? 0 : dim - 2].toInt(); };
      if (!layer.read_axis(job.axis(static_cast<int>(dim) - 2, layer.rank()), dim, of(0), of(1),
                           of(2), of(3)))
        return {};
    }
    return layer;
  }

  static bool goes_with(const at::Tensor& tensor, const at::Tensor& input, int64_t dims) {
    return is_plain(tensor, dims) && tensor.dtype() == input.dtype() &&
           tensor.device() == input.device();
  }

  int rank() const { return static_cast<int>(input_.dim()) - 2; }

  // The pass that makes the call's result, and that which makes its input's gradient.
  Pass result_pass() const { return transposed_ ? Pass::kInput : Pass::kOutput; }
  Pass input_pass() const { return transposed_ ? Pass::kOutput : Pass::kInput; }

  at::DimVector result_shape() const {
    const int64_t channels = transposed_ ? job_.in_channels : job_.out_channels;
    return window::planar_shape(
        job_.batch, channels * job_.groups,
        window::per_side(job_, rank(),
                         transposed_ ? &window::Axis::inputs : &window::Axis::outputs));
  }

  // Route::kVendor leaves the pass to ATen.
  Route route(Pass pass) const {
    conv::Convolution job = job_;
    job.pass = pass;
    return faster_route(job, backend_for(input_.device()), is_interleaved());
  }

  // Asks ATen how its own results would be laid out. Returns false if that is hard to foresee.
  bool choose_layout(const AtenCall& call, size_t first) {
    using Kernel = internals::StockConvolution::Kernel;
    if (rank() == 1) return weight_.is_contiguous();
    // The call's arguments lie side by side on its stack.
    const auto [kernel, layout] =
        internals::StockConvolution::choose(input_, weight_, at::ArrayRef(&call[first], 6));
    layout_ = layout;
    // Its other kernels for volumes each have their own rule for channels_last_3d.
    if (rank() == 3 && kernel != Kernel::kOneDnn && is_interleaved()) return false;
    // ATen's own loops run a group at a time, and the layout then depends on each group's channels.
    const bool by_groups = kernel == Kernel::kOwnLoops || kernel == Kernel::kOwnDilatedLoops;
    // Two of them also keep a filter's own strides on its axes of size one.
    filter_layout_ = kernel == Kernel::kOwnLoops && weight_.is_contiguous(layout_)
                         ? weight_.suggest_memory_format()
                         : layout_;
    return !(by_groups && job_.groups > 1 && layout_ != at::MemoryFormat::Contiguous);
  }

  // Returns an operand as our kernels take it.
  at::Tensor prepared(const at::Tensor& image) const { return image.contiguous(layout_); }

  // Makes the tensor that `pass` writes, from prepared images.
  at::Tensor run(Pass pass, Route route, conv::Operands operands, at::IntArrayRef shape) const {
    if (pass != Pass::kFilter) operands.filter = weight_;
    conv::Convolution job = job_;
    job.pass = pass;
    conv::Attributes attributes{};
    attributes.format = DataFormat::planar(rank());
    return conv::run_on_own_route(job, route, attributes, std::move(operands),
                                  c10::fromIntArrayRefSlow(shape), layout_,
                                  pass == Pass::kFilter ? filter_layout_ : layout_);
  }

 private:
  AtenLayer(const at::Tensor& input, const at::Tensor& weight, bool transposed)
      : input_(input), weight_(weight), transposed_(transposed) {}

  bool is_interleaved() const {
    return window::is_channels_last(input_) || window::is_channels_last(weight_);
  }

  bool read_axis(window::Axis& axis, int64_t dim, int64_t stride, int64_t padding, int64_t dilation,
                 int64_t output_padding) const {
    const int64_t given = input_.size(dim), taps = weight_.size(dim);
    if (std::min(stride, dilation) < 1 || std::min(padding, output_padding) < 0 ||
        std::max({stride, dilation, padding}) >= window::kStepLimit ||
        given >= window::kSideLimit || output_padding >= (transposed_ ? stride : 1))
      return false;
    const int64_t span = (taps - 1) * dilation + 1;
    const int64_t inputs =
        transposed_ ? (given - 1) * stride + span - 2 * padding + output_padding : given;
    const int64_t padded = inputs + 2 * padding;
    if (inputs < 1 || padded < span || padded >= window::kSideLimit) return false;
    axis = window::Axis::of(inputs, (padded - span) / stride + 1, taps, stride, dilation, padding);
    return true;
  }

  const at::Tensor &input_, &weight_;
  bool transposed_;
  conv::Convolution job_{};
  at::MemoryFormat layout_ = at::MemoryFormat::Contiguous, filter_layout_ = layout_;
};

bool forward(AtenCall& call) {
  constexpr size_t kAttributes = 3;
  const at::Tensor& input = call.tensor(0);
  auto layer = AtenLayer::read(call, input, call.tensor(1), kAttributes);
  if (!layer) return false;
  const Route route = layer->route(layer->result_pass());
  if (route == Route::kVendor) return false;
  const at::DimVector shape = layer->result_shape();
  const at::Tensor bias = call[2].isNone() ? at::Tensor() : call.tensor(2);
  if (bias.defined() && !(layer->goes_with(bias, input, 1) && bias.size(0) == shape[1]))
    return false;
  if (!layer->choose_layout(call, kAttributes)) return false;
  return call.accept([&] {
    conv::Operands operands{.input = {}, .filter = {}, .output = {}, .bias = bias};
    operands.written_by(layer->input_pass()) = layer->prepared(input);
    return Stack{layer->run(layer->result_pass(), route, std::move(operands), shape)};
  });
}

bool backward(AtenCall& call) {
  constexpr size_t kAttributes = 4, kMask = 10;
  const at::Tensor &grad = call.tensor(0), &input = call.tensor(1), &weight = call.tensor(2);
  auto layer = AtenLayer::read(call, input, weight, kAttributes);
  if (!layer) return false;
  const at::ArrayRef<c10::IValue> mask = call[kMask].toListRef();
  const std::array passes{layer->input_pass(), Pass::kFilter};
  std::array<Route, 2> routes{};
  std::array<bool, 2> ours{}, theirs{};
  for (const int i : {0, 1}) {
    routes[i] = mask[i].toBool() ? layer->route(passes[i]) : Route::kVendor;
    ours[i] = routes[i] != Route::kVendor;
    theirs[i] = mask[i].toBool() && !ours[i];
  }
  // oneDNN would make the filter's gradient in order to get the bias's, and may crash on it.
  const bool only_bias =
      mask[2].toBool() && !mask[1].toBool() && layer->route(Pass::kFilter) != Route::kVendor;
  if (!(ours[0] || ours[1] || only_bias) || !layer->goes_with(grad, input, input.dim()) ||
      grad.sizes() != at::IntArrayRef(layer->result_shape()) ||
      !layer->choose_layout(call, kAttributes))
    return false;
  return call.accept([&] {
    const bool their_bias = mask[2].toBool() && theirs[1];
    Stack grads =
        theirs[0] || theirs[1]
            ? call.run_stock_with(kMask, c10::List<bool>({theirs[0], theirs[1], their_bias}))
            : Stack(3, at::Tensor());
    const at::Tensor upstream = layer->prepared(grad);
    for (const int i : {0, 1}) {
      if (!ours[i]) continue;
      conv::Operands operands;
      operands.written_by(layer->result_pass()) = upstream;
      if (i == 1) operands.written_by(layer->input_pass()) = layer->prepared(input);
      grads[i] =
          layer->run(passes[i], routes[i], std::move(operands), (i == 0 ? input : weight).sizes());
    }
    if (mask[2].toBool() && !their_bias)
      grads[2] = conv::bias_gradient(upstream, DataFormat::planar(layer->rank()));
    return grads;
  });
}

}  // namespace

std::vector<Taker> conv_takers() {
  return {{"_convolution", forward}, {"convolution_backward", backward}};
}

}  // namespace torch_gradops::acceleration

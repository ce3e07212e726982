// Max pooling's gradient on the CPU.
//
// A task owns a slab of one volume: a range along its outermost axis. It walks the windows that
// reach the slab, and adds those whose index lies in it. So every pixel meets its windows in their
// order, however the volume is cut.
#include "core/pool/jobs.h"
#include "cpu/common/parallel.h"
#include "cpu/common/simd.h"
#include "cpu/common/target.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

// Adds `pixels` pixels of gradient whose indices lie in [first, end). Returns whether all of the
// others name some pixel.
template <typename T, typename Inner>
bool add_pixels(T* __restrict input, const T* __restrict grad, const int64_t* __restrict indices,
                int64_t pixels, Inner inner, int64_t first, int64_t end, int64_t volume) {
  bool in_range = true;
  const auto add = [&](int64_t element, int64_t channel) GRADOPS_INLINE {
    const int64_t index = indices[element];
    if (static_cast<uint64_t>(index) - first < static_cast<uint64_t>(end - first)) [[likely]] {
      input[index * inner + channel] += grad[element];
    } else {
      in_range &= index >= kNoPixel && index < volume;
    }
  };
  if constexpr (std::is_integral_v<Inner>) {
    for (int64_t element = 0; element < pixels * inner; element += inner) {
#pragma GCC unroll 4
      for (int64_t channel = 0; channel < inner; ++channel) add(element + channel, channel);
    }
  } else {
#pragma GCC unroll 4
    for (int64_t pixel = 0; pixel < pixels; ++pixel) add(pixel, 0);
  }
  return in_range;
}

// The slab is zeroed just ahead of its use, so that it is still in cache.
template <typename T, typename Inner>
bool fill_slab(const MaximumGrad& job, const window::Axis& axis, int64_t outer, Span slab,
               Inner inner) {
  constexpr int64_t kElementsAtOnce = 4096;
  const int64_t volume = job.input_volume(), input_step = volume / axis.inputs;
  const int64_t output_step = job.output_volume() / axis.outputs;
  T* input = static_cast<T*>(job.input) + outer * volume * inner;
  int zeroed = slab.first;
  const auto zero_up_to = [&](int wanted) {
    wanted = std::clamp(wanted, zeroed, slab.end());
    std::memset(static_cast<void*>(input + zeroed * input_step * inner), 0,
                (wanted - zeroed) * input_step * inner * sizeof(T));
    zeroed = wanted;
  };
  const bool whole = slab.count == axis.inputs;
  const int end = whole ? axis.outputs : axis.spanning(slab.end() - 1).end();
  const int at_once = std::max<int64_t>(kElementsAtOnce / (input_step * inner * axis.stride), 1);
  bool in_range = true;
  for (int output = whole ? 0 : axis.spanning(slab.first).first; output < end; output += at_once) {
    const int count = std::min(at_once, end - output);
    zero_up_to((output + count - 1) * axis.stride - axis.before + axis.span());
    const int64_t element = (outer * axis.outputs + output) * output_step * inner;
    in_range &= add_pixels(input, static_cast<const T*>(job.grad) + element, job.indices + element,
                           count * output_step, inner, slab.first * input_step, zeroed * input_step,
                           volume);
  }
  zero_up_to(slab.end());
  return in_range;
}

}  // namespace

void run(cpu::Target, const MaximumGrad& job) {
  const auto is_flat = [](const window::Axis& axis) { return axis.inputs == 1; };
  const window::Axis& axis = !is_flat(job.z) || (is_flat(job.y) && is_flat(job.x)) ? job.z
                             : is_flat(job.y)                                      ? job.x
                                                                                   : job.y;
  // The axes before it have one input, and must have one output for its steps to be whole slabs.
  const bool leads =
      &axis == &job.z || (job.z.outputs == 1 && (&axis == &job.y || job.y.outputs == 1));
  const window::Axis& cut = leads ? axis : job.z;
  const int64_t threads =
      threads_for(job.outer * job.inner * (job.input_volume() / 2 + 2 * job.output_volume()));
  const int64_t slabs = job.outer >= 8 * threads
                            ? 1
                            : std::min<int64_t>(threads / std::gcd(job.outer, threads), cut.inputs);
  std::atomic<bool> in_range = true;
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    parallel_for_each(job.outer, slabs, threads, [&](int64_t outer, int64_t slab) {
      const auto bound = [&](int64_t i) {
        return static_cast<int>(i == slabs ? cut.inputs : i == 0 ? 0 : cut.inputs * i / slabs);
      };
      const Span range{bound(slab), bound(slab + 1) - bound(slab)};
      const bool fine = job.inner == 1 ? fill_slab<T>(job, cut, outer, range,
                                                      std::integral_constant<int64_t, 1>{})
                                       : fill_slab<T>(job, cut, outer, range, job.inner);
      if (!fine) in_range = false;
    });
  });
  *job.in_range = in_range;
}

}  // namespace torch_gradops::pool

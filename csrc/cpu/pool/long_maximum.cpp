// Max pooling with long windows on the CPU, one axis at a time.
//
// A value and its index are packed into one integer key, whose order is that in which they win.
// Taking the larger key is then the whole rule, in any order, so each axis can slide on its own.
#include <bit>
#include <limits>

#include "core/pool/jobs.h"
#include "cpu/common/parallel.h"
#include "cpu/common/sliding.h"
#include "cpu/common/target.h"

namespace torch_gradops::pool {
namespace {

using namespace cpu;

constexpr int64_t kChannelsAtOnce = 8;  // whose keys fill a cache line

// The high half of a Key orders the values, and the low half their indices.
template <typename Real, typename Half, typename KeyType>
struct Keys {
  using Key = KeyType;
  using Index = std::make_unsigned_t<Half>;
  static constexpr int kBits = 8 * sizeof(Half);
  static constexpr Half kNaN = std::numeric_limits<Half>::max();
  static constexpr Key kNothing = Key{std::numeric_limits<Half>::min()} << kBits;

  GRADOPS_INLINE static Key pack(Real value, Index index) {
    const auto bits = std::bit_cast<Half>(value);
    const Half size = bits & kNaN, rank = value != value ? kNaN : bits < 0 ? -size : size;
    return Key{rank} << kBits | (rank == kNaN ? index : Index(~index));
  }

  GRADOPS_INLINE static int64_t index_of(Key key) {
    const auto low = static_cast<Index>(key);
    return key == kNothing ? kNoPixel
                           : static_cast<int64_t>(key >> kBits == kNaN ? low : Index(~low));
  }
};

template <typename K, typename Count>
struct RunningMaximum {
  using Key = typename K::Key;

  GRADOPS_INLINE void restart() { std::fill_n(keys.begin(), +channels, K::kNothing); }
  GRADOPS_INLINE void take(int input) {
    for (int c = 0; c < channels; ++c) keys[c] = std::max(keys[c], in[input * pitch + c]);
  }
  GRADOPS_INLINE void begin(int output) {
    std::copy_n(keys.begin(), +channels, out + output * pitch);
  }
  GRADOPS_INLINE void finish(int output) {
    Key* __restrict to = out + output * pitch;
    for (int c = 0; c < channels; ++c) to[c] = std::max(to[c], keys[c]);
  }

  const Key* in;
  Key* out;
  int64_t pitch;
  Count channels;
  RunningArray<Key, Count> keys;
};

class AxisPass {
 public:
  explicit AxisPass(const window::Axis& axis)
      : axis(axis), windows_(list_spans(), axis.outputs, axis.dilation, axis.reader_spacing()) {}

  // Turns [lines, inputs, width] into [lines, outputs, width].
  template <typename K, typename Key>
  void run(const Key* in, Key* out, int64_t lines, int64_t width, int64_t threads) const {
    const int64_t chunks = ceil_div(width, kRunningChannels), items = windows_.groups() * chunks;
    parallel_for_each(lines, items, threads, [&](int64_t line, int64_t item) {
      const int64_t group = chunks == 1 ? item : item / chunks;
      const int64_t first = (item - group * chunks) * kRunningChannels;
      with_channel_count(std::min(kRunningChannels, width - first),
                         [&]<typename Count>(Count count) {
                           RunningMaximum<K, Count> running;
                           running.in = in + line * axis.inputs * width + first;
                           running.out = out + line * axis.outputs * width + first;
                           running.pitch = width, running.channels = count;
                           windows_.make_group(group, running);
                         });
    });
  }

  const window::Axis axis;

 private:
  const Span* list_spans() {
    Span* spans = spans_.reserve(axis.outputs);
    for (int output = 0; output < axis.outputs; ++output) spans[output] = axis.read_by(output);
    return spans;
  }

  Buffer<Span> spans_;
  SlidingWindows windows_;
};

// Pools a few channels of one volume, with room for two sets of their keys.
template <typename T, typename Real, typename K, typename Key>
void pool_channels(const Maximum& job, const std::array<AxisPass, 3>& passes, int64_t outer,
                   int64_t channel, Key* keys, Key* spare, int64_t threads) {
  const int64_t inner = job.inner, channels = std::min(kChannelsAtOnce, inner - channel);
  const T* in = static_cast<const T*>(job.input) + outer * job.input_volume() * inner + channel;
  parallel_for(job.input_volume(), threads, [=](int64_t begin, int64_t end) {
    with_channel_count(inner, [=](auto pitch) GRADOPS_INLINE {
      const int64_t count = std::min<int64_t>(channels, pitch);
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        for (int64_t c = 0; c < (pitch == 1 ? 1 : count); ++c)
          keys[pixel * (pitch == 1 ? 1 : count) + c] =
              K::pack(static_cast<Real>(in[pixel * pitch + c]), pixel);
      }
    });
  });
  int64_t lines = 1, width = job.input_volume() * channels;
  for (const AxisPass& pass : passes) {
    width /= pass.axis.inputs;
    if (pass.axis.taps > 1 || pass.axis.stride > 1) {
      pass.run<K>(keys, spare, lines, width, threads);
      std::swap(keys, spare);
    }
    lines *= pass.axis.outputs;
  }
  const int64_t first = outer * job.output_volume() * inner + channel;
  T* out = static_cast<T*>(job.output) + first;
  int64_t* indices = job.indices + first;
  parallel_for(job.output_volume(), threads, [=](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t index = indices[pixel * inner + c] = K::index_of(keys[pixel * channels + c]);
        out[pixel * inner + c] =
            index == kNoPixel ? T(-std::numeric_limits<float>::infinity()) : in[index * inner + c];
      }
    }
  });
}

template <typename T, typename Real, typename K>
void run_typed(const Maximum& job) {
  const std::array<AxisPass, 3> passes{AxisPass(job.z), AxisPass(job.y), AxisPass(job.x)};
  int64_t room = std::min(job.inner, kChannelsAtOnce);
  for (const AxisPass& pass : passes) room *= std::max(pass.axis.inputs, pass.axis.outputs);
  const int64_t chunks = ceil_div(job.inner, kChannelsAtOnce), tasks = job.outer * chunks;
  // Threads take whole volumes if there are enough, and otherwise share each step of one.
  const int64_t threads = threads_for(8 * room * tasks);
  const bool by_volume = tasks >= 4 * threads || tasks % threads == 0;
  parallel_for(tasks, by_volume ? threads : 1, [&](int64_t begin, int64_t end) {
    const Buffer<typename K::Key> keys(2 * room);
    for (int64_t task = begin; task < end; ++task) {
      pool_channels<T, Real, K>(job, passes, task / chunks, task % chunks * kChannelsAtOnce,
                                keys.data(), keys.data() + room,
                                by_volume ? 1 : threads_for(8 * room));
    }
  });
}

}  // namespace

void run(cpu::Target, const LongMaximum& job) {
  with_floating_type(job.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (sizeof(T) <= 4) {
      if (job.input_volume() <= UINT32_MAX)
        return run_typed<T, float, Keys<float, int32_t, int64_t>>(job);
    }
    run_typed<T, double, Keys<double, int64_t, __int128>>(job);
  });
}

}  // namespace torch_gradops::pool

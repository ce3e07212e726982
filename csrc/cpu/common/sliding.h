// Sums or maxima of overlapping windows, in time that does not grow with the window (van Herk;
// Gil and Werman).
//
// Outputs whose windows all reach one input, the pivot, are made from two running results that
// start there. Nothing is subtracted, so a large or infinite input leaves no trace in later
// windows.
//
//   inputs     0 1 2 3 | 4 5 6
//   output 0   x x x x |           a result grows leftwards from the pivot,
//   output 1     x x x | x
//   output 2       x x | x x       and then another grows rightwards
#pragma once

#include "cpu/common/buffer.h"
#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

class SlidingWindows {
 public:
  // Output i reads spans[i].count inputs that lie `input_step` apart. Outputs that lie
  // `output_step` apart read inputs in common, and neither end of their spans ever moves back.
  SlidingWindows(const Span* spans, int outputs, int input_step, int output_step)
      : spans_(spans), input_step_(input_step), output_step_(output_step) {
    for (int phase = 0; phase < std::min(output_step, outputs); ++phase) {
      for (int output = phase, pivot = 0; output < outputs; output += output_step) {
        if (spans[output].count == 0 || spans[output].first >= pivot) {
          groups_.push_back({output, 0});
          pivot = spans[output].count == 0 ? 0 : end_of(output);
        }
        ++groups_.back().count;
      }
    }
  }

  // Each is made on its own, so threads can share them.
  int64_t groups() const { return std::ssize(groups_); }

  // `running` has restart(), take(input), and begin(output) and finish(output), which give it the
  // two parts of an output.
  template <typename Running>
  GRADOPS_INLINE void make_group(int64_t index, Running& running) const {
    const int first = groups_[index].first, pivot = end_of(first);
    const int last = first + (groups_[index].count - 1) * output_step_;
    running.restart();
    for (int output = last, input = pivot; output >= first; output -= output_step_) {
      while (input > spans_[output].first) running.take(input -= input_step_);
      running.begin(output);
    }
    running.restart();
    for (int output = first, input = pivot; output <= last; output += output_step_) {
      for (const int end = end_of(output); input < end; input += input_step_) running.take(input);
      running.finish(output);
    }
  }

 private:
  int end_of(int output) const { return spans_[output].first + spans_[output].count * input_step_; }

  const Span* spans_;
  int input_step_, output_step_;
  List<Span> groups_;
};

// A running result has this many channels at most, which keeps it in L1.
inline constexpr int64_t kRunningChannels = 512;

// Calls body(channels), with a constant for one channel, whose result then stays in a register.
template <typename Body>
GRADOPS_INLINE inline void with_channel_count(int64_t channels, const Body& body) {
  channels == 1 ? body(std::integral_constant<int, 1>{}) : body(static_cast<int>(channels));
}

template <typename T, typename Count>
using RunningArray = std::array<T, std::is_integral_v<Count> ? kRunningChannels : 1>;

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY

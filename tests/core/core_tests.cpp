// Holds the arithmetic that sizes CUDA tiles to far more cases than tensors could cover.
#include <array>
#include <cstdio>
#include <random>

#include "core/common/divider.h"
#include "core/resize/band.h"

namespace {

using namespace torch_gradops;
using namespace torch_gradops::resizing;

int log_uniform(std::mt19937& random, double most) {
  return static_cast<int>(std::pow(most, std::uniform_real_distribution<>()(random)));
}

bool divider_is_exact(std::mt19937& random) {
  const int divisor = log_uniform(random, INT32_MAX), any = log_uniform(random, INT32_MAX);
  return std::ranges::all_of(std::array{0, divisor - 1, divisor, any, INT32_MAX}, [&](int value) {
    const auto [quotient, remainder] = Divider(divisor).split(value);
    return quotient == value / divisor && remainder == value % divisor;
  });
}

// SAME pooling.
Axis random_windows(std::mt19937& random, int sources) {
  const int taps = log_uniform(random, 1000), stride = log_uniform(random, 20);
  torch_gradops::window::Axis windows{
      .inputs = sources, .outputs = ceil_div(sources, stride), .taps = taps, .stride = stride};
  windows.centre();
  return Axis::means(windows);
}

Axis random_axis(std::mt19937& random) {
  const double most = random() % 2 == 0 ? 100 : kSideLimit;
  const int sources = log_uniform(random, most), targets = log_uniform(random, most);
  const auto filter = static_cast<Filter>(random() % (static_cast<int>(Filter::kLanczos5) + 1));
  if (filter == Filter::kWindow) return random_windows(random, sources);
  const auto coordinates =
      filter <= Filter::kCubic ? static_cast<Coordinates>(random() % 3) : Coordinates::kHalfPixel;
  Axis axis = Axis::between(sources, targets, filter, coordinates);
  axis.antialias = filter >= Filter::kTriangle && random() % 2 == 0;
  // PyTorch's scales: from a factor that the size rounds down, or from the corners.
  const bool pytorch_has_it = filter <= Filter::kCubic || axis.antialias;
  const auto variant = pytorch_has_it ? random() % 4 : 0;
  if (variant == 1 && coordinates != Coordinates::kAlignCorners)
    axis.scale = sources / (targets + 0.999);
  if (variant == 2 && most == 100 && filter != Filter::kNearest &&
      (axis.antialias || coordinates == Coordinates::kAlignCorners)) {
    axis.scale = targets > 1 ? (sources - 1.0) / (targets - 1) : 0;
  }
  if (filter != Filter::kNearest && random() % 4 == 0) axis.precise_scale = axis.scale * (1 + 1e-8);
  return axis;
}

bool reach_bounds_every_run(std::mt19937& random) {
  const Band band{random_axis(random), random() % 2 == 0};
  const int count = log_uniform(random, std::min(band.outputs(), 1024) + 1);
  const int last_start = band.outputs() - count;
  const int any = static_cast<int>(random() % (last_start + 1));
  return std::ranges::all_of(std::array{0, any, last_start}, [&](int first) {
    return band.span(first + count - 1).end() - band.span(first).first <= band.reach(count);
  });
}

bool transpose_holds_every_tap(std::mt19937& random) {
  const Axis axis = random_axis(random);
  const int target = static_cast<int>(random() % axis.targets);
  const Span taps = axis.taps(target);
  for (const int source : {taps.first - 1, taps.first, taps.end() - 1, taps.end()}) {
    if (source < 0 || source >= axis.sources) continue;
    const Span readers = Band{axis, true}.span(source);
    const bool listed = readers.first <= target && target < readers.end();
    if (listed != (taps.first <= source && source < taps.end())) return false;
  }
  return taps.first >= 0 && taps.end() <= axis.sources;
}

}  // namespace

int main() {
  const std::pair<const char*, bool (*)(std::mt19937&)> properties[] = {
      {"divider_is_exact", divider_is_exact},
      {"reach_bounds_every_run", reach_bounds_every_run},
      {"transpose_holds_every_tap", transpose_holds_every_tap}};
  int failed = 0;
  for (const auto& [name, holds] : properties) {
    std::mt19937 random(1);
    int trial = 0;
    while (trial < 1000000 && holds(random)) ++trial;
    if (trial < 1000000) std::printf("%s fails on trial %d\n", name, trial), ++failed;
  }
  std::printf("%d passed, %d failed\n", static_cast<int>(std::size(properties)) - failed, failed);
  return failed;
}

// Times random calls from C++, forward plus backward, beside ATen's on the CPU: sweep [seed]
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch_gradops/torch_gradops.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>

namespace {

namespace tg = torch_gradops;
using at::Tensor;
using Clock = std::chrono::steady_clock;

constexpr int kCases = 40;
constexpr int64_t kMostElements = 1'000'000;

// What an op may use of one random draw.
struct Draw {
  Tensor image, depthwise, dense, labels;
  std::array<int64_t, 2> size{};
};

using Op = Tensor (*)(const Draw&);

struct Contest {
  const char* name;
  Op ours, stock;
};

constexpr std::array<Contest, 10> kContests{{
    {"resize_bilinear", [](const Draw& d) { return tg::resize_bilinear(d.image, d.size, true); },
     [](const Draw& d) { return at::upsample_bilinear2d(d.image, d.size, true); }},
    {"interpolate, nearest", [](const Draw& d) { return tg::interpolate(d.image, d.size); },
     [](const Draw& d) { return at::upsample_nearest2d(d.image, d.size); }},
    {"resize, area", [](const Draw& d) { return tg::resize(d.image, d.size, "area"); },
     [](const Draw& d) { return at::adaptive_avg_pool2d(d.image, d.size); }},
    {"strided_slice",
     [](const Draw& d) {
       return tg::strided_slice(d.image, {0, 0, 0}, {0, 0, 0}, {{1, -1, 2}},
                                {.begin = 7, .end = 7});
     },
     [](const Draw& d) { return d.image.slice(2, 0, std::nullopt, 2).flip(1); }},
    {"conv2d, depthwise",
     [](const Draw& d) { return tg::conv2d(d.image, d.depthwise, {}, {.padding = "SAME"}); },
     [](const Draw& d) { return at::conv2d(d.image, d.depthwise, {}, 1, 1, 1, d.image.size(1)); }},
    {"conv2d, dense",
     [](const Draw& d) { return tg::conv2d(d.image, d.dense, {}, {.padding = "SAME"}); },
     [](const Draw& d) { return at::conv2d(d.image, d.dense, {}, 1, 1); }},
    {"conv2d_transpose",
     [](const Draw& d) { return tg::conv2d_transpose(d.image, d.dense.transpose(0, 1)); },
     [](const Draw& d) { return at::conv_transpose2d(d.image, d.dense.transpose(0, 1)); }},
    {"max_pool2d", [](const Draw& d) { return tg::max_pool2d(d.image, 3, 1, "SAME"); },
     [](const Draw& d) { return at::max_pool2d(d.image, 3, 1, 1); }},
    {"avg_pool2d", [](const Draw& d) { return tg::avg_pool2d(d.image, 3, 1, "SAME"); },
     [](const Draw& d) { return at::avg_pool2d(d.image, 3, 1, 1, false, false); }},
    {"logits_from_labels",
     [](const Draw& d) { return tg::logits_from_labels(d.labels, d.image.size(1) + 1, 0.7); },
     [](const Draw& d) {
       const at::IntArrayRef shape = d.image.sizes();
       return at::full({shape[0], shape[1] + 1, shape[2], shape[3]}, std::log(0.3 / shape[1]))
           .scatter_(1, d.labels.unsqueeze(1), std::log(0.7));
     }},
}};

Draw draw(std::mt19937& rng) {
  const auto power = [&](double base, double from) {
    return std::pow(base, std::uniform_real_distribution(from, 1.0)(rng));
  };
  const auto up_to = [&](double most) { return static_cast<int64_t>(power(most + 1, 0)); };
  const auto resized = [&](int64_t side) {
    return std::max<int64_t>(std::llround(side * power(4, -1)), 1);
  };
  std::array<int64_t, 4> shape{};
  do {
    shape = {up_to(16), up_to(512), up_to(1500), up_to(1500)};
  } while (c10::multiply_integers(shape) > kMostElements);
  const auto format = rng() % 2 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  constexpr std::array kTypes{at::kFloat,    at::kFloat, at::kFloat,
                              at::kBFloat16, at::kHalf,  at::kDouble};
  const at::ScalarType type = kTypes[rng() % kTypes.size()];
  return {at::randn(shape, type).contiguous(format).requires_grad_(),
          at::randn({shape[1], 1, 3, 3}, type),
          at::randn({up_to(32), shape[1], 3, 3}, type),
          at::randint(shape[1] + 1, {shape[0], shape[2], shape[3]}, at::kLong),
          {resized(shape[2]), resized(shape[3])}};
}

// The two take turns, so that a busy spell of the machine slows both alike.
double speed(const Contest& contest, const Draw& given) {
  const Tensor upstream = at::randn_like(contest.stock(given));
  std::array<std::vector<double>, 2> samples;
  for (int turn = 0; turn < 10; ++turn) {
    const Op op = turn % 2 ? contest.stock : contest.ours;
    for (const auto end = Clock::now() + std::chrono::milliseconds(10); Clock::now() < end;) {
      const auto start = Clock::now();
      if (const Tensor result = op(given); result.requires_grad())
        torch::autograd::grad({result}, {given.image}, {upstream});
      samples[turn % 2].push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  for (auto& times : samples) std::ranges::sort(times);
  return samples[1][samples[1].size() / 2] / samples[0][samples[0].size() / 2];
}

}  // namespace

int main(int count, char** arguments) {
  std::mt19937 rng(count > 1 ? std::stoul(arguments[1]) : 0);
  std::puts(
      "| op | cases | mean speed | worst | over 10% slower |\n| --- | --- | --- | --- | --- |");
  for (const Contest& contest : kContests) {
    double logarithms = 0, worst = INFINITY;
    int slower = 0;
    for (int i = 0; i < kCases; ++i) {
      const double ratio = speed(contest, draw(rng));
      logarithms += std::log(ratio);
      worst = std::min(worst, ratio);
      slower += ratio < 1 / 1.1;
    }
    std::printf("| %s | %d | %.1fx | %.2fx | %d |\n", contest.name, kCases,
                std::exp(logarithms / kCases), worst, slower);
  }
}

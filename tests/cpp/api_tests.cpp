// Calls the C++ API forward and backward, with no Python in the program.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch_gradops/torch_gradops.h>

#include <iostream>
#include <string>

namespace {

namespace tg = torch_gradops;

void expect_near(const at::Tensor& actual, const at::Tensor& expected) {
  TORCH_CHECK(actual.sizes() == expected.sizes() && at::allclose(actual, expected, 1e-4, 1e-5),
              "expected\n", expected, "\ngot\n", actual);
}

void expect_values(const at::Tensor& actual, at::ArrayRef<float> expected) {
  expect_near(actual.flatten(), at::tensor(expected));
}

at::Tensor row(at::ArrayRef<float> values) {
  return at::tensor(values).view({1, 1, 1, -1}).requires_grad_();
}

at::Tensor gradient(const at::Tensor& output, const at::Tensor& input, const at::Tensor& upstream) {
  return torch::autograd::grad({output}, {input}, {upstream})[0];
}

void resize() {
  const at::Tensor pair = row({0, 6}), upstream = row({1, 2, 4, 8});
  const at::Tensor blended = tg::resize_bilinear(pair, {1, 4});
  expect_values(blended, {0, 3, 6, 6});
  expect_values(gradient(blended, pair, upstream), {2, 13});
  expect_values(tg::resize_bilinear_grad(upstream, {1, 2}), {2, 13});

  const at::Tensor copied = tg::resize_nearest_neighbor(pair, {1, 4});
  expect_values(copied, {0, 0, 6, 6});
  expect_values(gradient(copied, pair, upstream), {3, 12});
  expect_values(tg::resize_nearest_neighbor_grad(upstream, {1, 2}), {3, 12});
}

void resize_methods() {
  const at::Tensor x = row({0, 2, 4, 8}), upstream = row({2, 4});
  for (const at::Tensor& halved :
       {tg::resize(x, {1, 2}, "area"), tg::interpolate(x, {{1, 2}}, std::nullopt, "area")}) {
    expect_values(halved, {1, 6});
    expect_values(gradient(halved, x, upstream), {1, 1, 2, 2});
  }
  expect_values(tg::resize_grad(upstream, {1, 4}, "area"), {1, 1, 2, 2});
  expect_values(tg::interpolate_grad(upstream, {1, 4}), {2, 0, 4, 0});
}

void conv() {
  const at::Tensor x = row({1, 2, 3, 4}), w = row({1, 1, 1}), upstream = row({1, 10});
  const tg::Conv2dOptions options{.strides = {2}, .padding = "SAME"};
  const at::Tensor y = tg::conv2d(x, w, std::nullopt, options);
  expect_values(y, {6, 7});
  expect_values(gradient(y, x, upstream), {1, 1, 11, 10});
  expect_values(tg::conv2d_backprop_input({1, 4}, w, upstream, options), {1, 1, 11, 10});
  expect_values(tg::conv2d_backprop_filter(x, w.sizes(), upstream, options), {31, 42, 3});
  expect_values(tg::depthwise_conv2d(x, w.view({1, 3, 1, 1})), {6, 9});
  expect_values(tg::conv2d_transpose(upstream, w), {1, 11, 11, 10});
  expect_values(tg::max_pool2d(x, {1, 3}, {2}, "SAME"), {3, 4});
  expect_values(tg::avg_pool2d(x, {1, 3}, {2}, "SAME"), {2, 3.5});

  const at::Tensor signal = x.squeeze(0), volume = x.unsqueeze(0);
  expect_values(
      tg::conv1d(signal, row({1, 10}).squeeze(0), {}, {.padding = "CAUSAL", .dilations = {2}}),
      {10, 20, 31, 42});
  expect_values(tg::conv3d_transpose(upstream.unsqueeze(0), w.unsqueeze(0)), {1, 11, 11, 10});
  expect_values(tg::max_pool1d(signal, 2, 1, "VALID", "NCW", 2), {3, 4});
  expect_values(tg::avg_pool3d(volume, {1, 1, 3}, 2, "SAME"), {2, 3.5});
}

void slice() {
  const at::Tensor x = row({1, 2, 3, 4}), upstream = row({5, 6});
  const tg::SliceMasks masks{.begin = 2, .ellipsis = 1};
  const at::Tensor y = tg::strided_slice(x, {0, 0}, {0, INT64_MIN}, {{1, -2}}, masks);
  expect_values(y, {4, 2});
  expect_values(gradient(y, x, upstream), {0, 6, 0, 5});
  expect_values(
      tg::strided_slice_grad(x.sizes(), {0, 1}, {0, 3}, std::nullopt, upstream, {.ellipsis = 1}),
      {0, 5, 6, 0});
}

// Two pairs of pixels, each alike within itself and far from the other.
at::Tensor two_regions() { return row({0, 0, 200, 200}).detach().to(at::kByte); }

void lattice() {
  const at::Tensor x = row({1, 3, 10, 20}), upstream = row({1, 0, 0, 4});
  const at::Tensor y = tg::lattice_filter(x, tg::build_lattice(two_regions()), "after");
  expect_values(y, {2, 2, 15, 15});
  expect_values(gradient(y, x, upstream), {0.5, 0.5, 2, 2});
  expect_values(tg::bilateral_filter(x, two_regions(), {1e6, 1e6}, 1.0), {2, 2, 15, 15});
  expect_near(
      gradient(tg::high_dim_filter(x, two_regions(), true), x, upstream),
      tg::high_dim_filter(upstream, two_regions(), true, 1.0, 1.0, 1.0, /*backwards=*/true));
}

void crf() {
  const at::Tensor labels = row({0, 9, 9, 1}).detach().to(at::kLong)[0], eye = at::eye(2);
  const at::Tensor logits = tg::logits_from_labels(labels, 2, 0.9, 9).requires_grad_();
  const at::Tensor refined = tg::dense_crf(logits, two_regions());
  expect_values(refined.argmax(1).to(at::kFloat), {0, 0, 1, 1});
  const at::Tensor unchanged = tg::crf_rnn(logits, two_regions(), eye, eye, 0 * eye);
  expect_near(gradient(unchanged, logits, refined), refined);
  expect_near(tg::dense_crf_loss(refined, two_regions()),
              -(refined * tg::high_dim_filter(refined, two_regions(), true, 100.0, 15.0)).sum());
}

void bad_arguments_throw() {
  std::string message;
  try {
    tg::resize_bilinear(row({1}), {0, 4});
  } catch (const c10::ValueError& error) {
    message = error.what();
  }
  TORCH_CHECK(message.starts_with("resize_bilinear: size must be"), "got '", message, "'");
}

void accelerate() {
  const at::Tensor x = at::randn({1, 4, 20, 20}).requires_grad_(),
                   upstream = at::randn({1, 4, 50, 50});
  const at::Tensor expected = at::upsample_bilinear2d(x, {50, 50}, false);
  const at::Tensor expected_grad = gradient(expected, x, upstream);
  tg::accelerate();
  const at::Tensor result = at::upsample_bilinear2d(x, {50, 50}, false);
  expect_near(result, expected);
  expect_near(gradient(result, x, upstream), expected_grad);
  tg::accelerate(false);
  at::upsample_bilinear2d(x, {50, 50}, false);
  const auto calls = tg::accelerated_calls();
  TORCH_CHECK(calls.at("upsample_bilinear2d").ours == 1 &&
              calls.at("upsample_bilinear2d_backward").ours == 1);
}

}  // namespace

int main() {
  const std::pair<const char*, void (*)()> tests[] = {{"resize", resize},
                                                      {"resize_methods", resize_methods},
                                                      {"conv", conv},
                                                      {"slice", slice},
                                                      {"lattice", lattice},
                                                      {"crf", crf},
                                                      {"accelerate", accelerate},
                                                      {"bad_arguments_throw", bad_arguments_throw}};
  int passed = 0, failed = 0;
  for (const auto& [name, test] : tests) {
    try {
      test();
      ++passed;
    } catch (const std::exception& error) {
      std::cout << name << ": " << error.what() << '\n';
      ++failed;
    }
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return failed;
}

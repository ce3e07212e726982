// A LibTorch program with no Python in it. Usage: cpp_tests MODEL, a file from export_model.py.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch_gradops/torch_gradops.h>

#include <functional>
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

void bad_arguments_throw() {
  std::string message;
  try {
    tg::resize_bilinear(row({1}), {0, 4});
  } catch (const c10::ValueError& error) {
    message = error.what();
  }
  TORCH_CHECK(message.starts_with("resize_bilinear: size must be"), "got '", message, "'");
}

void saved_model(const std::string& path) {
  torch::jit::Module model = torch::jit::load(path);
  const at::Tensor input = model.attr("example").toTensor().requires_grad_();
  const at::Tensor output = model.forward({input}).toTensor();
  expect_near(output, model.attr("expected").toTensor());
  expect_near(gradient(output, input, output), model.attr("expected_grad").toTensor());
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return std::cerr << "usage: cpp_tests MODEL\n", 2;
  const std::pair<const char*, std::function<void()>> tests[] = {
      {"resize", resize},
      {"bad_arguments_throw", bad_arguments_throw},
      {"saved_model", [&] { saved_model(arguments[1]); }}};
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

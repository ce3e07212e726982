// Runs TorchScript files from every_family.py forward and backward, naming none of our symbols.
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

namespace {

bool gives_its_recorded_results(const char* path) {
  torch::jit::Module model = torch::jit::load(path);
  const auto buffer = [&](const char* name) { return model.attr(name).toTensor(); };
  const at::Tensor input = buffer("example").requires_grad_();
  const at::Tensor output = model.forward({input}).toTensor();
  const at::Tensor grad = torch::autograd::grad({output}, {input}, {output})[0];
  return output.allclose(buffer("expected"), 1e-4, 1e-4) &&
         grad.allclose(buffer("expected_grad"), 1e-4, 1e-4);
}

}  // namespace

int main(int count, char** arguments) try {
  int failed = 0;
  for (int i = 1; i < count; ++i) {
    if (!gives_its_recorded_results(arguments[i]))
      std::cout << arguments[i] << " differs\n", ++failed;
  }
  std::cout << count - 1 - failed << " passed, " << failed << " failed\n";
  return failed;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}

// Times Muon's update for muon_update.py, and answers as peer.py does. Arguments: the precision, then OUTPUTSxINPUTS of
// each matrix.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/randn.h>

#include <abrupt/config/registry.hpp>
#include <chrono>
#include <iostream>

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  abrupt::Fields fields(abrupt::Json{{"precision", arguments.at(0)}});
  const auto rule = abrupt::Registry().rules.at("muon").make(fields);
  std::vector<abrupt::Slot> slots;
  for (const std::string& shape : std::span(arguments).subspan(1)) {
    const at::Tensor value = at::randn({std::stoll(shape), std::stoll(shape.substr(shape.find('x') + 1))});
    const abrupt::Parameter parameter = {shape, abrupt::Component::mlp, abrupt::Role::matrix, 0, value};
    slots.push_back({parameter, at::randn(value.sizes()), rule->initial_state(parameter)});
  }

  const at::NoGradGuard no_gradients;
  for (size_t steps = 0; std::cin >> steps;) {
    std::vector<double> seconds(steps);
    for (double& taken : seconds) {
      const auto start = std::chrono::steady_clock::now();
      rule->update(slots, {.learning_rate = 1e-3});
      taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::cout << abrupt::Json{{"seconds", seconds}, {"peak_memory_bytes", 0}} << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

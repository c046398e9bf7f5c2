// Trains a config, finds its drop, and asks what attention is worth after it:
//
//     train_and_ablate configs/quick.json runs/quick
#include <abrupt/abrupt.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw abrupt::InputError("usage: train_and_ablate CONFIG RUN");
  const abrupt::Run run = abrupt::train_or_resume(abrupt::load_experiment(argv[1]), argv[2]);
  for (const abrupt::Drop& drop : run.drops()) {
    const abrupt::Model model = run.model_at(run.checkpoint_after(drop.end));
    std::cout << "after the drop at step " << drop.step << ": " << abrupt::evaluate(model, run.held_out()) << '\n'
              << "with flat attention: "
              << abrupt::evaluate(model, run.held_out(), {abrupt::uniform("blocks.*.attn.hook_pattern")}) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

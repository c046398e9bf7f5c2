// Looks inside a run on both sides of its drop: what does attention do, and where is the answer?
//
//     ablation_and_probe runs/quick

#include <abrupt/abrupt.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw abrupt::InputError("give the folder of a run on matrix completion");
  const abrupt::Run run(argv[1]);
  const auto drop = run.main_drop();
  if (!drop) throw abrupt::InputError(run.name(), " has no drop");
  const abrupt::Batch batch = run.held_out();

  for (const int64_t step : {run.checkpoint_before(drop->start), run.last_checkpoint()}) {
    const abrupt::Model model = run.model_at(step);
    const auto intact = abrupt::evaluate(model, batch);
    const auto ablated = abrupt::evaluate(model, batch, {abrupt::uniform("blocks.*.attn.hook_pattern")});
    std::cout << "step " << step << ": loss on hidden entries " << intact.at("loss_masked")
              << ", with uniform attention " << ablated.at("loss_masked") << '\n';

    // A target of our own: any tensor with a value or a vector for each position.
    for (const auto& row : abrupt::analysis::probes(model, batch, {{"sign", batch.targets.sign()}})) {
      if (row["control"] == true) continue;
      std::cout << "  a hidden entry's sign, read from layer " << row["layer"] << ": R² " << row["r2_masked"] << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

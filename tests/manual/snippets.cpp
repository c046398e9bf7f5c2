// The manual's C++ snippets, each after the variables that its page takes the reader to have.
//
//   mine PAGE.md     runs a page's snippets, in a folder with the reader's files
//   mine COMMAND …   is `abrupt`, with all that the snippets register

#include <ATen/ATen.h>
#include <torch/nn/module.h>
#include <torch/serialize.h>

#include "abrupt/abrupt.hpp"
#include "abrupt/optim/torch_optimizer.hpp"

namespace how_to {
#include "how-to-1.inc"
#include "how-to-2.inc"
}  // namespace how_to

namespace {

void readme() {
#include "README-1.inc"
}

void analysis() {
#include "analysis-1.inc"
}

void baseline() {
#include "baseline-1.inc"
}

void causal() {
#include "causal-1.inc"
}

int library_training() {
#include "library-1.inc"
  return 0;
}

void library() {
  if (library_training() != 0) throw std::runtime_error("the run did not finish");
  const abrupt::Run run("runs/quick");
  const abrupt::Model model = run.model_at(run.last_checkpoint());
  const abrupt::Batch batch = run.held_out();
#include "library-2.inc"

  torch::nn::Module module;
  loss = module.register_module("blocks", std::make_shared<torch::nn::Module>())
             ->register_parameter("weight", at::ones({2, 2}))
             .sum();
#include "library-4.inc"
}

void the_model() {
  const abrupt::Run run("runs/quick");
  const abrupt::Model model = run.model_at(run.last_checkpoint());
  const at::Tensor tokens = run.held_out().tokens;
  const std::unique_ptr<abrupt::Task> own_task = abrupt::make_task(run.experiment());
  const abrupt::Task& task = *own_task;
  abrupt::ModelOptions options;
#include "model-1.inc"
#include "model-2.inc"
}

/// The analysis whose figures the page on reports declares.
abrupt::Table norms(const abrupt::Model& model) {
  const auto norm = model.weights().at("blocks.0.mlp.input.weight").norm().item<double>();
  return {{{"layer", 0}, {"part", "mlp"}, {"norm", norm}}};
}

abrupt::Registry readers_registry() {
  using how_to::RunningSum;
  abrupt::Registry registry;
  registry.tasks["my.parity"] = [](abrupt::Fields& fields, uint64_t) {
    return std::make_unique<how_to::Parity>(fields);
  };
#include "how-to-3.inc"
#include "how-to-4.inc"
#include "library-3.inc"
  return registry;
}

void report() {
  abrupt::Registry registry;
  registry.analyses["my.norms"].prepare = [](const abrupt::Subject&) { return norms; };
#include "report-1.inc"
  abrupt::analyze(abrupt::Run("runs/quick", registry), {.names = {"my.norms"}});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> pages = {
      {"README.md", readme},   {"analysis.md", analysis}, {"baseline.md", baseline}, {"causal.md", causal},
      {"library.md", library}, {"model.md", the_model},   {"report.md", report}};
  if (argc != 2 || !pages.contains(argv[1])) return abrupt::cli(argc, argv, readers_registry());
  pages.at(argv[1])();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

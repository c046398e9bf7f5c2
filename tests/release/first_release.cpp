// A program written against the first release. It must build and run as it is, so it is never edited.
//
//     abrupt_first_release RUN STUDY SWEEP_FILE SCRATCH
//
// It changes RUN and STUDY, and prints what it finds as one JSON object.

#include <ATen/ATen.h>

#include <abrupt/abrupt.hpp>
#include <abrupt/model/transformer.hpp>
#include <abrupt/report/report.hpp>
#include <iostream>

namespace {

class Copy : public abrupt::Task {
 public:
  abrupt::TaskInfo info() const override { return {{5, 3, 5}}; }

  abrupt::Batch batch(const std::string& /*split*/, std::span<abrupt::Example> examples) const override {
    std::vector<int64_t> tokens;
    for (auto& [index, random] : examples) tokens.insert(tokens.end(), {random.below(5), random.below(5), index % 5});
    const at::Tensor both = at::tensor(tokens).view({-1, 3});
    return {both, both, abrupt::Loss::cross_entropy};
  }
};

double norm_of(const abrupt::Transformer& model) { return model.token_embeddings().norm().item<double>(); }

void shrink(abrupt::Transformer& model) { model.parameter("readout.weight").value.mul_(0.5); }

abrupt::Registry own_registry() {
  abrupt::Registry registry;
  registry.tasks["old.copy"] = [](abrupt::Fields&, uint64_t) { return std::make_unique<Copy>(); };
  registry.analyses["old.norm"] = {[](const abrupt::Subject& subject) -> abrupt::Measure {
    const abrupt::Transformer& last = subject.final_model;
    return [layers = last.options().layers, size = subject.data(3).tokens.size(0)](const abrupt::Transformer& model) {
      return abrupt::Table{{{"norm", norm_of(model)}, {"layers", layers}, {"size", size}}};
    };
  }};
  return registry;
}

abrupt::Json look_inside(const abrupt::Run& run) {
  const abrupt::Batch batch = run.held_out();
  const int64_t columns = run.config()["task"]["columns"];
  auto model = run.model_at(run.last_checkpoint());
  const abrupt::Hooks hooks = abrupt::to_hooks({abrupt::uniform("blocks.*.attn.hook_pattern")}, model, batch.tokens);
  const abrupt::Activations all = abrupt::record(model, batch.tokens, {"*"}, hooks);
  const at::Tensor pattern = all.at("blocks.0.attn.hook_pattern");
  const auto targets = abrupt::analysis::matrix_targets(batch, columns);
  abrupt::Json found = {{"loss", abrupt::evaluate(model, batch)["loss"]},
                        {"ablated", abrupt::score(abrupt::predict(model, batch.tokens, hooks), batch)["loss"]},
                        {"hooks", model.hook_names()},
                        {"flat", hooks[0].function(pattern * 2, "blocks.0.attn.hook_pattern").max().item<double>()},
                        {"scaled", abrupt::evaluate(model, batch, {abrupt::scale("blocks.0.*", 0.9)})["loss"]},
                        {"same_row", abrupt::analysis::attention(model, batch, columns).back()["same_row"]},
                        {"damage", abrupt::analysis::ablation(model, batch, columns)[1]["damage"]},
                        {"slope", abrupt::analysis::patching(model, batch).back()["slope"]},
                        {"r2", abrupt::analysis::probes(model, batch, targets, 2).back()["r2"]},
                        {"sign_r2", abrupt::analysis::embeddings(model, model, batch, columns).front()["sign_r2"]}};
  shrink(model);
  found["shrunk"] = abrupt::mean_loss(model.forward(batch.tokens), batch).item<double>();
  return found;
}

abrupt::Json train_own_task(const std::filesystem::path& scratch) {
  abrupt::Registry registry = own_registry();
  registry.callbacks.emplace_back(
      [](const abrupt::Transformer& model, abrupt::Json& row) { row["norm"] = norm_of(model); });
  const abrupt::Json config = abrupt::Json::parse(R"({
      "device": "cpu", "threads": 1, "task": {"type": "old.copy"}, "model": {"type": "gpt2", "width": 8, "heads": 2},
      "optimizer": {"type": "swan"}, "train": {"steps": 4, "batch_size": 6, "eval_size": 9, "checkpoint_every": 2}})");
  abrupt::Experiment experiment = abrupt::parse_experiment(config, {}, registry);
  experiment.model.layers = 1;
  const abrupt::Run run = abrupt::train(experiment, scratch / "own");
  const abrupt::Run forked = abrupt::fork(run, 2, {"data_seed=1"}, scratch / "fork");
  const abrupt::Study study = abrupt::sweep({.base = config, .seeds = {3}, .registry = registry}, scratch / "study");
  abrupt::Transformer drawn(experiment.model, Copy().info().dimensions);
  drawn.initialize(0);
  return {{"drawn", norm_of(drawn)},
          {"trained", run.metrics().back()["norm"]},
          {"forked", forked.summary()["final"]["loss"]},
          {"swept", study.runs.front()["final"]["norm"]}};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw abrupt::InputError("usage: abrupt_first_release RUN STUDY SWEEP_FILE SCRATCH");
  const abrupt::Run run(argv[1], own_registry());
  abrupt::Json found = {{"stored", look_inside(run)}, {"own", train_own_task(argv[4])}};
  found["resumed"] = abrupt::resume(run, 6).summary()["final"]["loss"];
  found["analysed"] = abrupt::analyze(run, {{"old.norm", "ablation", "geometry"}, {0, 6}}).computed;
  abrupt::write_report(run);

  found["stored_runs"] = abrupt::read_study(argv[2]).summary["statuses"];
  abrupt::Sweep sweep = abrupt::load_sweep(argv[3]);
  sweep.seeds.push_back(7);
  const abrupt::Study study = abrupt::sweep(sweep, argv[2]);
  for (const abrupt::Json& row : study.runs) found["study"][row["run"].get<std::string>()] = row["final"]["loss"];
  const std::string first = study.runs.front()["run"];
  found["study_analysed"] = abrupt::analyze(abrupt::Run(study.folder / first), {{"attention"}}).computed;
  abrupt::write_study_report(study);
  std::cout << found << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#include <c10/util/accumulate.h>
#include <gtest/gtest.h>

#include "config/parts.hpp"
#include "model/transformer/layout.hpp"
#include "run/machine.hpp"
#include "study/grid.hpp"
#include "support/tensors.hpp"
#include "train/trainer.hpp"

namespace abrupt {
namespace {

/// Each config in a folder of configs/, and each cell of the sweeps there, by name.
std::map<std::string, Experiment> shipped(const std::string& folder, const Overrides& overrides = {}) {
  std::map<std::string, Experiment> all;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(ABRUPT_SOURCE_DIR "/configs/" + folder)) {
    if (entry.is_directory()) continue;
    const Grid grid(load_sweep(entry.path(), overrides));
    for (const Cell& cell : grid.cells()) {
      RawConfig raw = grid.base();
      raw.set(grid.changes(cell));
      all.emplace(entry.path().string() + " " + cell.name(), parse_raw_config(raw, {}));
    }
  }
  return all;
}

ABRUPT_DEVICE_SUITE(ShippedConfigs);

TEST_P(ShippedConfigs, EachOfThePapersExperimentsTakesAStep) {
  for (const char* folder : {"paper", "cpu"}) {
    const auto experiments = shipped(folder);
    EXPECT_GE(experiments.size(), 13);
    for (auto [name, experiment] : experiments) {
      SCOPED_TRACE(name);
      experiment.train.batch_size = experiment.train.eval_size = 2;
      if (experiment.task.contains("samples")) experiment.task["samples"] = 8;
      if (experiment.task.value("queries", 0) > 0) experiment.task["queries"] = 8;
      Trainer trainer(resolved(experiment, device()), device());
      const Json before = trainer.evaluate();
      trainer.take_step();
      const Json after = trainer.evaluate();
      EXPECT_GT(after.at("train_loss"), 0);
      EXPECT_NE(after.at("loss"), before.at("loss"));
    }
  }
}

/// The configs of configs/lm, on this file as their text.
std::map<std::string, Experiment> language_models() {
  return shipped("lm", {"task.path=" ABRUPT_SOURCE_DIR "/tests/study/shipped_configs_test.cpp"});
}

TEST_P(ShippedConfigs, EachLanguageModelTakesAStepOnceItIsNarrowed) {
  const auto experiments = language_models();
  EXPECT_GE(experiments.size(), 9);
  for (auto [name, experiment] : experiments) {
    SCOPED_TRACE(name);
    const int64_t width = 2 * to_json(experiment).at("model").at("heads").get<int64_t>();
    experiment.model.update({{"width", width}, {"mlp_width", width}, {"layers", 1}});
    experiment.train.batch_size = experiment.train.eval_size = 1;
    experiment.task["sequence_length"] = 8;
    Trainer trainer(resolved(experiment, device()), device());
    trainer.take_step();
    const double guess = std::log(experiment.task.at("vocabulary").get<double>());
    EXPECT_NEAR(trainer.evaluate().at("train_loss"), guess, 0.5);
  }
}

TEST(ShippedLanguageModels, HaveTheSizesOfTheirNamesWithEitherRule) {
  // The millions of weights that the literature gives for these models.
  for (const auto& [size, millions] :
       std::map<std::string, int>{{"60m", 58}, {"130m", 134}, {"350m", 368}, {"1b", 1339}}) {
    for (const char* rule : {"adam", "swan"}) {
      const Experiment experiment =
          load_experiment(detail::concat(ABRUPT_SOURCE_DIR "/configs/lm/", size, "_", rule, ".json"));
      int64_t weights = 0;
      for (const auto& planned : plan_parameters(experiment)) {
        weights += c10::multiply_integers(planned.shape);
      }
      EXPECT_NEAR(weights / 1e6, millions, 0.5) << size;
      EXPECT_EQ(experiment.optimizer.at("type"), rule);
    }
  }
}

}  // namespace
}  // namespace abrupt

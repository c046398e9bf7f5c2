#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/full.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include "abrupt/tasks/evaluate.hpp"
#include "matrix_completion/entry_distribution.hpp"
#include "support/refusal.hpp"
#include "support/tiny.hpp"

namespace abrupt {
namespace {

using test::refuses;

constexpr int64_t unknown = -1;

std::unique_ptr<Task> task_of(const std::string& json, bool train_on_prompt = false) {
  return make_task(test::tiny_experiment(
      {"model.type=gpt2", "task=" + json, train_on_prompt ? "task.train_on_prompt=true" : "task.seed=0"}));
}

/// From the tokens alone, the targets that a strategy knows; `unknown` elsewhere.
using Knowledge = std::function<at::Tensor(const at::Tensor& tokens)>;

at::Tensor nothing(const at::Tensor& tokens) { return at::full_like(tokens, unknown); }

/// The question's tokens, each at the position that answers it.
at::Tensor sources(const at::Tensor& tokens) {
  const int64_t length = tokens.size(1) / 2;
  return at::constant_pad_nd(tokens.slice(1, 0, length), {length, 0}, unknown);
}

at::Tensor first_token(const at::Tensor& tokens) {
  return sources(tokens).masked_fill(at::arange(tokens.size(1)) != tokens.size(1) / 2, unknown);
}

at::Tensor shown_entries(const at::Tensor& tokens) {
  return sources(tokens).masked_fill(sources(tokens) == 0, unknown);
}

at::Tensor earlier_counts(const at::Tensor& tokens) {
  const int64_t length = tokens.size(1) / 2;
  at::Tensor known = nothing(tokens);
  for (int64_t place = 0; place < length; ++place) {
    for (int64_t earlier = 0; earlier < place; ++earlier) {
      const at::Tensor answer = known.select(1, length + place);
      answer.copy_(at::where(tokens.select(1, earlier) == tokens.select(1, place),
                             tokens.select(1, length + 1 + earlier), answer));
    }
  }
  return known;
}

/// The metrics of answering what is known, and elsewhere the frequencies that other data had at that position.
Json play(const Task& task, const Knowledge& knowledge) {
  const int64_t classes = task.info().dimensions.outputs;
  const Batch seen = training_batch(task, 0, 0, 10'000), batch = fixed_sample(task, 0, "held_out", 10'000);
  const at::Tensor guessed = (knowledge(seen.tokens) == unknown).to(at::kFloat);
  const at::Tensor counts =
      at::full({seen.targets.size(1), classes}, 0.1).scatter_add(1, seen.targets.t(), guessed.t());
  const at::Tensor known = knowledge(batch.tokens);
  return score(
      at::where((known == unknown).unsqueeze(2), counts.log(), 50.0 * at::one_hot(known.clamp_min(0), classes)), batch);
}

/// Over 10,000 sequences the standard error of a loss is about 0.01 at most, and that of an accuracy 0.005.
void expect_floors(const std::string& json, const std::string& name, const Knowledge& knowledge) {
  for (const bool train_on_prompt : {false, true}) {
    const auto task = task_of(json, train_on_prompt);
    const std::map<std::string, Json> scores = {{"guess", play(*task, nothing)}, {name, play(*task, knowledge)}};
    ASSERT_GE(task->info().floors.size(), 6);
    for (const Floor& floor : task->info().floors) {
      EXPECT_NEAR(scores.at(floor.name).at(floor.metric).get<double>(), floor.value,
                  floor.metric.starts_with("loss") ? 0.02 : 0.01)
          << floor.name << ", " << floor.metric << " of " << json << ", train_on_prompt " << train_on_prompt;
    }
  }
}

TEST(MovingWindowSum, SimpleStrategiesScoreTheAnalyticFloors) {
  expect_floors(R"({"type": "moving_window_sum", "length": 5})", "copy the first", first_token);
  expect_floors(R"({"type": "moving_window_sum", "length": 6, "modulus": 3, "window": 3})", "copy the first",
                first_token);
}

TEST(Histogram, SimpleStrategiesScoreTheAnalyticFloors) {
  expect_floors(R"({"type": "histogram", "length": 9, "alphabet": 4})", "repeat earlier counts", earlier_counts);
}

TEST(CausalMatrixCompletion, SimpleStrategiesScoreTheAnalyticFloors) {
  expect_floors(R"({"type": "causal_matrix_completion", "rows": 2, "columns": 3, "factors": {"scale": 0.5},
                    "largest_value": 0.15})",
                "copy", shown_entries);
}

TEST(CausalMatrixCompletion, EntriesAreDistributedAsComputed) {
  for (const Distribution distribution : {Distribution::uniform, Distribution::normal, Distribution::laplace}) {
    for (const int64_t rank : {1, 3}) {
      const MatrixCompletionOptions options = {3, 3, rank, 0, distribution, 0.7};
      const at::Tensor first = fixed_sample(MatrixCompletion(options), 0, "held_out", 40'000).tokens.select(1, 0);
      const at::Tensor observed = (first - 1001).clamp(-100, 100).add(100).bincount({}, 201);
      const at::Tensor expected = 40'000 * at::tensor(entry_distribution(options, 100));
      // Pearson's statistic has at most 200 degrees of freedom, so a mean of 200 and a deviation of 20.
      EXPECT_LT(((observed - expected).square() / expected.clamp_min(1e-3)).sum().item<double>(), 280) << rank;
      EXPECT_NEAR(expected.sum().item<double>(), 40'000, 1e-6);
    }
  }
}

TEST(CausalMatrixCompletion, CountsWhatItClampsAndNeverMakesItTheMaskOrTheSeparator) {
  const Batch plain = training_batch(MatrixCompletion({.scale = 3}), 0, 0, 50);
  for (const int64_t largest : {2, 10}) {
    const Batch batch =
        training_batch(*task_of(R"({"type": "causal_matrix_completion", "factors": {"scale": 3}, "largest_value": )" +
                                std::to_string(largest) + "}"),
                       0, 0, 50);
    const at::Tensor answers = batch.targets.slice(1, 49);
    EXPECT_EQ(answers.min().item<int64_t>(), 1);
    EXPECT_EQ(answers.max().item<int64_t>(), 200 * largest + 1);
    EXPECT_EQ(batch.counts.at("clamped"),
              largest == 10 ? plain.counts.at("clamped") : (plain.targets.abs() > 2).sum().item<int64_t>());
  }
}

TEST(PromptedTasks, NeedOnlyTheirTypeAndThenHaveThePapersSizes) {
  for (const auto& [type, length] :
       {std::pair{"moving_window_sum", 16}, {"histogram", 32}, {"causal_matrix_completion", 49}}) {
    const Batch batch = training_batch(*task_of(Json{{"type", type}}.dump()), 0, 0, 3);
    EXPECT_EQ(batch.tokens.sizes(), (at::IntArrayRef{3, 2 * length}));
    EXPECT_EQ(batch.prompt_length, length + 1);
  }
}

TEST(PromptedTasks, RefuseWhatMakesNoSense) {
  const auto with = [](const Overrides& overrides) { return [=] { test::tiny_experiment(overrides); }; };
  EXPECT_TRUE(refuses(with({"task.type=histogram"}), "model.causal is false, so the model would see the tokens"));
  EXPECT_TRUE(refuses(with({"task.type=moving_window_sum", "task.window=17"}), "more than task.length (16)"));
  EXPECT_TRUE(refuses(with({"task.type=histogram", "model.type=gpt2", "model.input=values"}), "gives no value"));
}

}  // namespace
}  // namespace abrupt

#include "abrupt/matrix_completion/task.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_svdvals.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>
#include <gtest/gtest.h>

#include "abrupt/tasks/evaluate.hpp"
#include "support/refusal.hpp"

namespace abrupt {
namespace {

TEST(MatrixCompletion, SimpleStrategiesScoreTheAnalyticFloors) {
  for (const Distribution distribution : {Distribution::uniform, Distribution::normal, Distribution::laplace}) {
    const MatrixCompletion task({.distribution = distribution, .scale = 0.5});
    const Batch batch = fixed_sample(task, 0, "held_out", 20'000);
    const std::map<std::string, Json> scores = {
        {"copy", score((batch.targets * batch.groups.at("observed")).unsqueeze(-1), batch)},
        {"predict the mean", score(at::zeros_like(batch.targets).unsqueeze(-1), batch)}};
    for (const Floor& floor : task.info().floors) {  // the standard error is under 1%
      EXPECT_NEAR(scores.at(floor.name).at(floor.metric).get<double>() / floor.value, 1, 0.04) << floor.metric;
    }
  }
  EXPECT_NEAR(MatrixCompletion().info().floors.front().value, 2.0 / 9, 1e-15);
}

TEST(MatrixCompletion, MatricesHaveTheirRankUpToRounding) {
  const Batch batch = training_batch(MatrixCompletion({.rows = 5, .columns = 8, .rank = 2}), 0, 0, 200);
  const at::Tensor singular = at::linalg_svdvals(batch.targets.view({-1, 5, 8}));
  EXPECT_LE(singular.select(1, 2).max().item<double>(), 0.005 * std::sqrt(40));
  EXPECT_GT(singular.select(1, 1).median().item<double>(), 0.5);
}

TEST(MatrixCompletion, ValuesAreRoundedAndClampedButNeverBecomeTheMask) {
  const Batch batch = MatrixCompletion::encode(at::tensor({0.29, -0.57, 0.006, -10.01, 1e300, 0.5}).view({1, 6}),
                                               at::tensor({0, 0, 0, 0, 0, 1}).view({1, 6}));
  EXPECT_TRUE(batch.tokens[0].equal(at::tensor({1030L, 944L, 1002L, 1L, 2001L, 0L})));
  EXPECT_TRUE(batch.targets[0].equal(at::tensor({0.29F, -0.57F, 0.01F, -10.0F, 10.0F, 0.5F})));
  EXPECT_EQ(batch.counts.at("clamped"), 2);
}

TEST(MatrixCompletion, AnExampleDoesNotDependOnTheSizeOfItsBatch) {
  const MatrixCompletion task;
  EXPECT_TRUE(training_batch(task, 3, 9, 50).tokens.narrow(0, 0, 7).equal(training_batch(task, 3, 9, 7).tokens));
}

TEST(MatrixCompletion, WithNothingHiddenThereIsNoMaskedLoss) {
  const Batch batch = fixed_sample(MatrixCompletion({.mask_probability = 0}), 0, "held_out", 4);
  const Json metrics = score(batch.targets.unsqueeze(-1) + 2, batch);
  EXPECT_TRUE(metrics.at("loss_masked").is_null());
  EXPECT_NEAR(metrics.at("loss").get<double>(), 4, 1e-6);
}

TEST(MatrixCompletion, EachStepDrawsItsSizeAndEachSizeHasASplit) {
  const MatrixCompletion task({.rows = 3, .columns = 3, .rank = 1, .sizes = {2, 3, 5}});
  std::map<int64_t, int> steps;
  for (int64_t step = 0; step < 600; ++step) ++steps[training_batch(task, 0, step, 1).tokens.size(1)];
  for (const int64_t side : {2, 3, 5}) {
    EXPECT_NEAR(steps[side * side], 200, 46) << side;  // four deviations
    const Batch batch = fixed_sample(task, 0, detail::concat(side, "x", side), 50);
    EXPECT_LE(at::linalg_svdvals(batch.targets.view({50, side, side})).select(1, 1).max().item<double>(), 0.005 * side);
  }
  EXPECT_TRUE(training_batch(task, 3, 9, 50).tokens.narrow(0, 0, 7).equal(training_batch(task, 3, 9, 7).tokens));
  EXPECT_EQ(fixed_sample(task, 0, "held_out", 1).tokens.size(1), 9);
  EXPECT_EQ(task.info().dimensions.positions, 25);
  EXPECT_EQ(task.info().drops.back().metric, "5x5/loss_masked");

  EXPECT_TRUE(test::refuses([] { MatrixCompletion({.sizes = {3, 5}}); }, "held-out matrices are 7 × 7"));
  EXPECT_TRUE(test::refuses([] { MatrixCompletion({.sizes = {1, 7}}); }, "task.rank is 2"));
  EXPECT_TRUE(test::refuses([] { MatrixCompletion({.sizes = {7, 7}}); }, "7 twice"));
}

TEST(MatrixCompletion, AMaskedOnlyLossIgnoresTheVisibleEntriesOfTheSameMatrices) {
  const MatrixCompletion task({.masked_loss_only = true});
  const Batch batch = training_batch(task, 0, 0, 20);
  EXPECT_TRUE(batch.tokens.equal(training_batch(MatrixCompletion(), 0, 0, 20).tokens));
  const at::Tensor outputs = batch.targets + 2 + 100 * batch.groups.at("observed");
  EXPECT_NEAR(mean_loss(outputs.unsqueeze(-1), batch).item<double>(), 4, 1e-5);
  for (const Floor& floor : task.info().floors) EXPECT_NEAR(floor.value, 2.0 / 9, 1e-15);
}

}  // namespace
}  // namespace abrupt

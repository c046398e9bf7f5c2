#include "abrupt/tasks/task.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "abrupt/tasks/evaluate.hpp"
#include "support/parity.hpp"
#include "support/refusal.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

ABRUPT_DEVICE_SUITE(Scoring);

TEST(FiniteSplit, IsGoneThroughInEpochsEachInANewOrder) {
  std::vector<at::Tensor> batches;
  for (const int64_t step : {0, 1, 2, 3, 4}) batches.push_back(training_batch(test::Parity(), 0, step, 4).tokens);
  const at::Tensor epochs = at::cat(batches).view({2, 10});
  EXPECT_TRUE(std::get<0>(epochs.sort(1)).equal(at::arange(10).expand({2, 10})));
  EXPECT_FALSE(epochs[0].equal(epochs[1]));
}

TEST(FiniteSplit, IsMeasuredWholeAndOnce) {
  EXPECT_TRUE(fixed_sample(test::Parity(), 0, "held_out", 1024).tokens.flatten().equal(at::arange(10, 13)));
  EXPECT_TRUE(test::refuses([] { fixed_sample(test::Parity(), 0, "test", 1); }, "it has held_out, train"));
}

TEST_P(Scoring, WeighsCrossEntropyAndAccuracyByTarget) {
  const at::Tensor outputs = at::tensor({0.25F, 0.75F, 0.9F, 0.1F, 0.5F, 0.5F}).log().view({1, 3, 2}).to(device());
  const Batch batch = {.tokens = {},
                       .targets = at::tensor({1L, 1L, 0L}).view({1, 3}),
                       .loss = Loss::cross_entropy,
                       .weights = at::tensor({3.0F, 1.0F, 0.0F}).view({1, 3}),
                       .groups = {{"first", at::tensor({1, 0, 0}).view({1, 3}).to(at::kBool)}}};
  const double expected = -(3 * std::log(0.75) + std::log(0.1)) / 4;
  const Json metrics = score(outputs, batch);
  EXPECT_NEAR(mean_loss(outputs, batch).item<double>(), expected, 1e-6);
  EXPECT_NEAR(metrics.at("loss").get<double>(), expected, 1e-6);
  EXPECT_NEAR(metrics.at("loss_first").get<double>(), -std::log(0.75), 1e-6);
  EXPECT_EQ(metrics.at("accuracy"), 0.75);
}

}  // namespace
}  // namespace abrupt

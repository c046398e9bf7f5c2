#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include "abrupt/tasks/evaluate.hpp"
#include "core/nccl.hpp"
#include "support/refusal.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"
#include "train/segmented_trainer.hpp"

namespace abrupt {
namespace {

using test::near;
using test::refuses;
using test::Scratch;
using test::tiny;

ABRUPT_DEVICE_SUITE(Scale);

constexpr int64_t width = 32, mlp_width = 44'000, layers = 3, vocabulary = 18;
constexpr int64_t block_values = width * (4 * width + 3 * mlp_width + 2), table_values = vocabulary * width;
constexpr int64_t all_values = layers * block_values + 2 * table_values + width;

/// A LLaMA whose blocks are just large enough to be updated one by one.
Experiment large(c10::Device device, const Overrides& changes = {}, const Registry& registry = {}) {
  Overrides overrides = {
      R"(task={"type": "moving_window_sum", "length": 3})",
      R"(model={"type": "llama", "width": 32, "mlp_width": 44000, "layers": 3, "heads": 2, "init_std": 0.05})",
      R"(optimizer={"type": "swan", "iterations": 3})",
      "train.batch_size=3",
      "train.eval_size=1",
      "threads=2",
      device.is_cpu() ? "kernels=tuned" : "kernels=reference"};
  overrides.insert(overrides.end(), changes.begin(), changes.end());
  return tiny(device, overrides, registry);
}

struct Trained {
  NamedTensors weights;
  Json memory;
  double loss_sum;
};

Trained after_steps(const Experiment& experiment, int steps) {
  Trainer trainer(experiment, find_device(experiment.device));
  for (int step = 0; step < steps; ++step) trainer.take_step();
  trainer.settle();
  return {trainer.model().weights(), trainer.memory(), trainer.counters().loss_sum};
}

TEST_P(Scale, EarlyUpdatesGiveTheBitsOfUpdatesAtTheEnd) {
  const std::vector<Overrides> settings = {
      {"model.layers=2"},
      {"model.layers=2", R"(optimizer={"type": "adamw"})", "model.tied_readout=true", R"(train.freeze=["*.key.*"])"}};
  for (Overrides overrides : settings) {
    const Trained early = after_steps(large(device(), overrides), 2);
    overrides.emplace_back("train.clip_norm=1e30");  // which clips nothing, but waits for all gradients
    const Trained late = after_steps(large(device(), overrides), 2);
    EXPECT_EQ(early.memory["early_updates"], true);
    EXPECT_EQ(late.memory["early_updates"], false);
    for (const auto& [name, value] : late.weights) {
      // A GPU's products of a stack of matrices round by the size of the stack.
      EXPECT_TRUE(near(early.weights.at(name), value, device().is_cpu() ? 0 : 1e-5)) << name;
    }
  }
}

/// What a rule saw of a model's gradients.
struct Seen {
  std::vector<at::Tensor> values;
  std::map<std::string, int> updates;
  size_t most_bytes = 0;
};

/// Changes no weight, and notes the gradients that exist whenever it is called.
class Witness : public UpdateRule {
 public:
  Witness(Seen& seen, bool separable) : seen_(seen), separable_(separable) {}
  bool is_separable() const override { return separable_; }
  RuleState initial_state(const Parameter& parameter) const override {
    seen_.values.push_back(parameter.value);
    return {};
  }
  void update(std::span<Slot> slots, const StepInfo& /*info*/) const override {
    size_t bytes = 0;
    for (const at::Tensor& value : seen_.values) bytes += value.grad().defined() ? value.nbytes() : 0;
    for (const Slot& slot : slots) {
      bytes += slot.gradient.nbytes();
      ++seen_.updates[slot.parameter.name];
    }
    seen_.most_bytes = std::max(seen_.most_bytes, bytes);
  }

 private:
  Seen& seen_;
  bool separable_;
};

TEST_P(Scale, OnlyOneBlocksGradientsExistAtATimeIfTheRuleOptsIn) {
  for (const bool separable : {true, false}) {
    Seen seen;
    Registry registry;
    registry.rules["my.witness"] = {.make = [&](Fields&) { return std::make_unique<Witness>(seen, separable); }};
    const Trained trained = after_steps(large(device(), {R"(optimizer={"type": "my.witness"})"}, registry), 1);
    // The last block waits with the final norm and the readout, which are small.
    const int64_t expected = 4 * (separable ? block_values + table_values + width : all_values);
    EXPECT_EQ(seen.most_bytes, expected);
    EXPECT_EQ(trained.memory["gradients_bytes"], expected);
    EXPECT_EQ(trained.memory["late_because"], separable ? Json() : Json("the rule my.witness needs all gradients"));
    for (const auto& [name, value] : trained.weights) EXPECT_EQ(seen.updates[name], 1) << name;
  }
}

TEST(Memory, APlanSaysWhatKeepsItsUpdatesLate) {
  const std::vector<std::pair<Overrides, std::string>> cases = {
      {{"train.micro_batch_size=3"}, ""},
      {{"train.micro_batch_size=2"}, "train.micro_batch_size accumulates gradients"},
      {{"train.clip_norm=1"}, "train.clip_norm needs all gradients"},
      {{"kernels=fused"}, "the backward pass is recorded for a CUDA graph"},
      {{"kernels=fused", "model.layers=40"}, ""},
      {{"model.mlp_width=256"}, "the model is small"}};
  for (const auto& [overrides, reason] : cases) {
    const StepPlan plan = plan_step(large(c10::kCPU, overrides), c10::kCPU);
    EXPECT_EQ(plan.late_because, reason);
    EXPECT_EQ(plan.early_from.empty(), !reason.empty()) << reason;
    EXPECT_EQ(plan.graphed, reason.ends_with("graph")) << reason;
  }
}

TEST(Memory, AModelIsRefusedOnlyIfWhatItReallyHoldsIsTooLarge) {
  // Weights that fill 0.6 of the memory, in 100 blocks.
  const auto wide = static_cast<int64_t>(0.6 * memory_bytes(c10::kCPU) / (4 * 100 * 3 * 1024));
  const auto check = [&](const std::string& change) {
    const Overrides sizes = {"model.layers=100", "model.width=1024", "model.mlp_width=" + std::to_string(wide - 1366)};
    check_memory(parse_experiment(to_json(large(c10::kCPU, sizes)), {change}), c10::kCPU);
  };
  EXPECT_NO_THROW(check("optimizer.type=swan"));
  EXPECT_TRUE(refuses([&] { check("train.clip_norm=1"); }, "GB of memory"));
  EXPECT_TRUE(refuses([&] { check("optimizer.type=adam"); }, "GB of memory"));

  EXPECT_TRUE(refuses([&] { check_memory(large(c10::kCPU, {"train.batch_size=1e7"}), c10::kCPU); }, "GB of memory"));
  EXPECT_NO_THROW(check_memory(large(c10::kCPU, {"train.batch_size=1e7", "train.micro_batch_size=1"}), c10::kCPU));
}

TEST_P(Scale, ARunRecordsItsMemory) {
  const Scratch scratch;
  const abrupt::Run run = train(large(device(), {"model.mlp_width=8", "train.steps=1"}), scratch / "run");
  const Json memory = run.record()["memory"];
  const int64_t matrices = layers * width * (4 * width + 3 * int64_t{8});
  const int64_t others = 2 * table_values + (2 * layers + 1) * width;
  EXPECT_EQ(memory["weights_bytes"], 4 * (matrices + others));
  EXPECT_EQ(memory["gradients_bytes"], 4 * (matrices + others));
  EXPECT_EQ(memory["state_bytes"], 8 * others);  // SWAN has none
  EXPECT_GT(memory["peak_memory_bytes"], memory["weights_bytes"]);
  EXPECT_EQ(memory["late_because"], "the model is small");
}

TEST_P(Scale, AccumulatedGradientsAreThoseOfTheWholeBatch) {
  // With few hidden entries, passes have unequal numbers of targets, and some have none.
  const Experiment whole = tiny(device(), {"task.masked_loss_only=true", "task.mask_probability=0.08",
                                           "optimizer.type=sgd", "optimizer.learning_rate=1"});
  const Model model = test::tiny_model(device());
  for (const Parameter& parameter : model.parameters()) parameter.value.requires_grad_(true);
  const Batch batch = training_batch(*make_task(whole), 0, 0, 11);
  ASSERT_TRUE((batch.weights.sum(1) == 0).any().item<bool>());
  const at::Tensor loss = mean_loss(model.forward(batch.tokens), batch);
  loss.backward();

  for (const int64_t size : {1, 4}) {
    Experiment in_parts = whole;
    in_parts.train.micro_batch_size = size;
    const Trained trained = after_steps(in_parts, 1);
    EXPECT_NEAR(trained.loss_sum, loss.item<double>(), 1e-5 * loss.item<double>());
    for (const Parameter& parameter : model.parameters()) {
      if (parameter.name.ends_with("key.bias")) continue;  // zero, but for rounding
      EXPECT_TRUE(near(trained.weights.at(parameter.name), parameter.value - parameter.value.grad(), 1e-5))
          << parameter.name;
    }
  }
}

TEST_P(Scale, ANewSegmentTakesOverTheWeightsAndTheStateWithoutACopy) {
  const Experiment first = tiny(device()), second = tiny(device(), {"optimizer.learning_rate=0.1"});
  SegmentedTrainer training({{0, first}, {1, second}}, find_device(first.device), {});
  const auto addresses = [&] {
    std::vector<const void*> all;
    for (const NamedTensors& tensors : {training.trainer().model().weights(), training.trainer().optimizer().state()}) {
      for (const auto& [name, tensor] : tensors) all.push_back(tensor.const_data_ptr());
    }
    return all;
  };
  training.take_step();
  const std::vector<const void*> before = addresses();
  training.take_step();
  EXPECT_EQ(training.trainer().optimizer().learning_rate(), 0.1);
  EXPECT_EQ(addresses(), before);
}

TEST(CudaRanks, NcclWithOneRankKeepsWhatLibTorchComputes) {
  if (cuda_devices() == 0) GTEST_SKIP() << "there is no CUDA device";
  if (refuses(Nccl::require, "no NCCL")) GTEST_SKIP() << "this build has no NCCL";
  const c10::Device device = find_device("cuda");
  Nccl nccl(Nccl::new_id(), 0, 1, device);
  const at::Tensor expected = at::arange(3'000'001, at::kFloat), values = expected.to(device) * 2;
  nccl.sum(values);
  nccl.broadcast(values.add_(1));
  EXPECT_TRUE(values.cpu().equal(expected * 2 + 1));
}

}  // namespace
}  // namespace abrupt

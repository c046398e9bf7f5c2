// The whole `abrupt` command, with a task and an update rule of its own:
//
//     modular_addition train modular_addition.json --out runs/grokking
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>

#include <abrupt/abrupt.hpp>

namespace {

/// From "a b =" to (a + b) mod p. A fixed share of all pairs is trained on, and the rest is held out.
class ModularAddition : public abrupt::Task {
 public:
  ModularAddition(abrupt::Fields& fields, uint64_t seed) {
    double train_fraction = 0.5;
    fields.read("modulus", modulus_, abrupt::between(2, 1000));
    fields.read("train_fraction", train_fraction, abrupt::between(0, 1));
    pairs_ = abrupt::Random(seed, "pairs").permutation(modulus_ * modulus_);
    train_size_ = std::llround(train_fraction * static_cast<double>(pairs_.size()));
  }

  abrupt::TaskInfo info() const override {
    return {
        .dimensions = {.vocabulary = modulus_ + 1, .positions = 3, .outputs = modulus_},
        .splits = {{"train", train_size_}, {"held_out", std::ssize(pairs_) - train_size_}},
        .floors = {{"guess", "loss", std::log(modulus_)}, {"guess", "accuracy", 1.0 / static_cast<double>(modulus_)}},
        .drops = {{"accuracy", abrupt::Direction::up}, {"loss", abrupt::Direction::down}}};
  }

  abrupt::Batch batch(const std::string& split, std::span<abrupt::Example> examples) const override {
    std::vector<int64_t> tokens, targets;
    std::vector<float> weights;
    for (const abrupt::Example& example : examples) {
      const int64_t pair = pairs_[example.index + (split == "train" ? 0 : train_size_)];
      const int64_t a = pair / modulus_, b = pair % modulus_;
      tokens.insert(tokens.end(), {a, b, modulus_});
      targets.insert(targets.end(), {0, 0, (a + b) % modulus_});
      weights.insert(weights.end(), {0, 0, 1});  // only the answer counts
    }
    return {.tokens = at::tensor(tokens).view({-1, 3}),
            .targets = at::tensor(targets).view({-1, 3}),
            .loss = abrupt::Loss::cross_entropy,
            .weights = at::tensor(weights).view({-1, 3})};
  }

 private:
  int64_t modulus_ = 97;
  int64_t train_size_ = 0;
  std::vector<int64_t> pairs_;  // a × p + b, the training set first
};

/// Lion (Chen et al., 2023) steps along the sign of the momentum. That is its state, which is checkpointed for it.
class Lion : public abrupt::UpdateRule {
 public:
  explicit Lion(abrupt::Fields& fields) { fields.read("weight_decay", weight_decay_, abrupt::at_least(0)); }

  abrupt::RuleState initial_state(const abrupt::Parameter& parameter) const override {
    return {{"momentum", at::zeros_like(parameter.value)}};
  }

  void update(std::span<abrupt::Slot> slots, const abrupt::StepInfo& info) const override {
    for (auto& [parameter, gradient, state] : slots) {
      const at::Tensor& momentum = state.at("momentum");
      if (parameter.role != abrupt::Role::vector) parameter.value.mul_(1 - info.learning_rate * weight_decay_);
      parameter.value.sub_(momentum.lerp(gradient, 0.1).sign(), info.learning_rate);
      momentum.lerp_(gradient, 0.01);
    }
  }

 private:
  double weight_decay_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  abrupt::Registry registry;
  registry.tasks["example.modular_addition"] = [](abrupt::Fields& fields, uint64_t seed) {
    return std::make_unique<ModularAddition>(fields, seed);
  };
  registry.rules["example.lion"] = {.make = [](abrupt::Fields& fields) { return std::make_unique<Lion>(fields); },
                                    .default_learning_rate = 1e-4};
  return abrupt::cli(argc, argv, registry);
}

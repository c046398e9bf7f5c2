#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <cmath>

#include "abrupt/core/fields.hpp"
#include "core/shuffle.hpp"
#include "tasks/last_answer.hpp"

namespace abrupt {
namespace {

/// From "a b =" to (a + b) mod p. A fixed share of all pairs is trained on, and the rest is held out.
class ModularAddition : public Task {
 public:
  ModularAddition(Fields& fields, uint64_t seed) : seed_(seed) {
    double train_fraction = 0.3;
    fields.read("modulus", modulus_, between(2, 4096));
    fields.read("train_fraction", train_fraction, between(0, 1));
    train_size_ = std::llround(train_fraction * static_cast<double>(pairs()));
    if (train_size_ == 0 || train_size_ == pairs()) {
      fields.refuse("train_fraction",
                    train_size_ == 0 ? "which leaves no pair to train on" : "which holds no pair out");
    }
  }

  TaskInfo info() const override {
    return {.dimensions = {.vocabulary = modulus_ + 1, .positions = 3, .outputs = modulus_},
            .splits = {{"train", train_size_}, {"held_out", pairs() - train_size_}},
            .floors = {{"guess", "accuracy", 1 / static_cast<double>(modulus_)}, {"guess", "loss", std::log(modulus_)}},
            .drops = {{"accuracy", Direction::up}, {"loss", Direction::down}}};
  }

  Batch batch(const std::string& split, std::span<Example> examples) const override {
    const Shuffle order(Random(seed_, "pairs"), pairs());
    std::vector<int64_t> operands;
    for (const Example& example : examples) {
      const int64_t pair = order[example.index + (split == "train" ? 0 : train_size_)];
      operands.insert(operands.end(), {pair / modulus_, pair % modulus_});
    }
    const at::Tensor questions = at::tensor(operands).view({-1, 2});
    return answered_last(questions, modulus_, questions.sum(1) % modulus_);
  }

  Relations relations(const Batch& /*batch*/) const override {
    const at::Tensor key = at::arange(3).view({1, 1, -1});
    return {.kinds = {{"first_operand", key == 0}, {"second_operand", key == 1}},
            .first_query = 2,
            .ideal = {"first_operand", "second_operand"}};
  }

 private:
  int64_t pairs() const { return modulus_ * modulus_; }

  uint64_t seed_;
  int64_t modulus_ = 113, train_size_ = 0;
};

}  // namespace

std::unique_ptr<Task> read_modular_addition(Fields& fields, uint64_t seed) {
  return std::make_unique<ModularAddition>(fields, seed);
}

}  // namespace abrupt

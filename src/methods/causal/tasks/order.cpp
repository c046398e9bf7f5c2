#include <ATen/TensorOperators.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>

#include <bit>
#include <cmath>

#include "abrupt/tasks/task.hpp"
#include "methods/causal/tasks/generator.hpp"

namespace abrupt {
namespace {

/// Each example is a standardised table of a new causal model. For each variable the answer is whether it is a leaf.
class CausalOrder : public Task {
 public:
  explicit CausalOrder(Fields& fields) {
    causal::read_generator(fields, generator_);
    fields.read("samples", samples_, between(2, 1 << 16));
    fields.read("fewest_samples", fewest_samples_, between(0, 1 << 16));
  }

  TaskInfo info() const override {
    return {.dimensions = {.positions = generator_.variables, .outputs = 2, .features = samples_},
            .floors = {{"guess", "loss", std::log(2)}}};
  }

  /// An order is found by deleting one leaf after another. So step by step, training goes through the rounds of that.
  Batch batch(const std::string& split, std::span<Example> examples) const override {
    const int64_t step = examples.front().index / std::ssize(examples);
    const int64_t deleted = split == "train" ? step % (generator_.variables - 1) : 0;
    std::vector<at::Tensor> tables, answers;
    for (auto& [index, random] : examples) {
      const causal::RandomModel model(generator_, random);
      const at::Tensor values = draw_table(model, random);
      const at::Tensor is_left = at::ones({generator_.variables}, at::kBool);
      const auto leaves = [&] { return is_left & ~(model.parents() & is_left.unsqueeze(1)).any(0); };
      for (int64_t round = 0; round < deleted; ++round) {
        const at::Tensor places = leaves().nonzero();
        is_left.index_fill_(0, places[random.below(places.size(0))], false);
      }
      tables.push_back(causal::Scale(values).standardize(values).t().index_select(0, is_left.nonzero().flatten()));
      answers.push_back(leaves().masked_select(is_left));
    }
    return {.targets = at::stack(answers).to(at::kLong), .loss = Loss::cross_entropy, .features = at::stack(tables)};
  }

 private:
  /// A table with fewer rows than `samples_` repeats them, so that it has the moments of a small table.
  at::Tensor draw_table(const causal::RandomModel& model, Random& random) const {
    int64_t rows = samples_;
    if (fewest_samples_ > 0 && fewest_samples_ < samples_)
      rows >>= random.below(std::bit_width(static_cast<uint64_t>(samples_ / fewest_samples_)));
    return model.solve(model.draw_noise(rows, random)).repeat({samples_ / rows + 1, 1}).slice(0, 0, samples_);
  }

  causal::GeneratorOptions generator_;
  int64_t samples_ = 200, fewest_samples_ = 0;
};

}  // namespace

std::unique_ptr<Task> read_causal_order(Fields& fields, uint64_t /*seed*/) {
  return std::make_unique<CausalOrder>(fields);
}

}  // namespace abrupt

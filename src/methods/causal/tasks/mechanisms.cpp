#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include "abrupt/tasks/task.hpp"
#include "methods/causal/tasks/generator.hpp"

namespace abrupt {
namespace {

/// Each example is a table of a new causal model, with its graph as the attention mask. The answers are cells without
/// their noise: those of the `queries`, which are further rows, or if there are none those of the table itself.
class CausalMechanisms : public Task {
 public:
  explicit CausalMechanisms(Fields& fields) {
    causal::read_generator(fields, generator_);
    fields.read("samples", samples_, between(2, 1 << 16));
    fields.read("queries", queries_, between(0, 1 << 16));
  }

  TaskInfo info() const override {
    return {.dimensions = {.positions = generator_.variables, .outputs = answered(), .features = samples_ + queries_}};
  }

  Batch batch(const std::string& /*split*/, std::span<Example> examples) const override {
    std::vector<at::Tensor> tables, answers, graphs;
    for (auto& [index, random] : examples) {
      const causal::RandomModel model(generator_, random);
      const at::Tensor noise = model.draw_noise(samples_ + queries_, random), values = model.solve(noise);
      const causal::Scale scale(values.slice(0, 0, samples_));
      tables.push_back(scale.standardize(values).t());
      answers.push_back(scale.standardize(values - noise).slice(0, -answered()).t().squeeze(1));
      graphs.push_back(model.parents());
    }
    return {.targets = at::stack(answers), .features = at::stack(tables), .attention_mask = at::stack(graphs)};
  }

 private:
  int64_t answered() const { return queries_ > 0 ? queries_ : samples_; }

  causal::GeneratorOptions generator_;
  int64_t samples_ = 200, queries_ = 0;
};

}  // namespace

std::unique_ptr<Task> read_causal_mechanisms(Fields& fields, uint64_t /*seed*/) {
  return std::make_unique<CausalMechanisms>(fields);
}

}  // namespace abrupt

#include <ATen/TensorOperators.h>

#include <cmath>

#include "matrix_completion/entry_distribution.hpp"
#include "matrix_completion/options_json.hpp"
#include "tasks/prompted.hpp"

namespace abrupt {
namespace {

/// A matrix of `MatrixCompletion` with its entries hidden, then the whole of it. Values are classes here, so there are
/// only as many as `largest_value` needs.
class CausalMatrixCompletion : public Task {
 public:
  explicit CausalMatrixCompletion(Fields& fields) {
    read_matrices(fields, options_);
    double largest_value = 2;
    fields.read("largest_value", largest_value, between(0.01, MatrixCompletion::largest_value));
    fields.read("train_on_prompt", layout_.train_on_prompt);
    largest_ = std::llround(100 * largest_value);
    layout_.length = options_.rows * options_.columns;
    layout_.separator = 2 * largest_ + 2;
    layout_.vocabulary = layout_.separator + 1;
    entry_ = guessing(entry_distribution(options_, largest_));
  }

  TaskInfo info() const override {
    const double hidden = options_.mask_probability;
    const Level shown = {guessing(std::array{hidden, 1 - hidden}).loss + (1 - hidden) * entry_.loss,
                         std::max(hidden, (1 - hidden) * entry_.accuracy)};
    return layout_.info({{"guess", "", entry_},
                         {"guess", "observed", entry_},
                         {"copy", "", mixed(hidden, entry_, {})},
                         {"copy", "masked", entry_}},
                        shown);
  }

  Batch batch(const std::string& split, std::span<Example> examples) const override {
    const Batch matrices = MatrixCompletion(options_).batch(split, examples);
    const at::Tensor hundredths = (matrices.targets * 100).round().to(at::kLong);
    const at::Tensor whole = hundredths.clamp(-largest_, largest_) + (largest_ + 1);
    const at::Tensor shown = whole.masked_fill(matrices.groups.at("masked"), MatrixCompletion::mask_token);
    Batch batch = layout_.batch(shown, whole, matrices.groups);
    // At the largest `largest_value` only `matrices` knows what was clamped; below it, those are among the others.
    batch.counts["clamped"] =
        std::max(matrices.counts.at("clamped"), (hundredths.abs() > largest_).sum().item<int64_t>());
    return batch;
  }

 private:
  MatrixCompletionOptions options_;
  Prompted layout_;
  int64_t largest_ = 0;  // in hundredths
  Level entry_;          // of guessing one
};

}  // namespace

std::unique_ptr<Task> read_causal_matrix_completion(Fields& fields, uint64_t /*seed*/) {
  return std::make_unique<CausalMatrixCompletion>(fields);
}

}  // namespace abrupt

#pragma once

#include "abrupt/tasks/task.hpp"

namespace abrupt {

enum class Distribution { uniform, normal, laplace };

struct MatrixCompletionOptions {
  int64_t rows = 7;
  int64_t columns = 7;
  int64_t rank = 2;
  double mask_probability = 0.3;
  Distribution distribution = Distribution::uniform;  ///< of the factors' entries
  double scale = 1;                                   ///< uniform: the bound; normal: the deviation; Laplace: b
  /// If any, each training batch is square, of a side drawn from these. Each has a held-out split too, such as `5x5`.
  std::vector<int64_t> sizes{};
  bool masked_loss_only = false;  ///< whether the visible entries are left out of the loss
};

/// Fill in the hidden entries of a random low-rank matrix U Vᵀ, read row by row. Values are rounded to two decimals
/// and clamped to ±10. Its groups are `observed` and `masked`, and it counts the `clamped` entries.
class MatrixCompletion : public Task {
 public:
  static constexpr int64_t mask_token = 0;
  static constexpr int64_t vocabulary = 2002;
  static constexpr double largest_value = 10;

  explicit MatrixCompletion(MatrixCompletionOptions options = {});

  TaskInfo info() const override;
  Batch batch(const std::string& split, std::span<Example> examples) const override;

  /// The paper's: `masked_row`, `entry` and `singular_vector`.
  ProbeTargets probe_targets(const Batch& batch) const override;
  /// `itself`, `same_row`, `same_column`, `masked` and `observed`.
  Relations relations(const Batch& batch) const override;
  /// −X, with the same entries hidden.
  Batch counterfactual(const Batch& batch) const override;
  /// Two rows hidden but for one entry each.
  std::vector<Showcase> showcases(const Batch& batch) const override;
  const MatrixCompletionOptions& options() const { return options_; }

  /// The batch that shows finite `values` but for the `hidden` ones. Both are [batch, rows × columns].
  static Batch encode(const at::Tensor& values, const at::Tensor& hidden);

 private:
  MatrixCompletionOptions options_;
};

}  // namespace abrupt

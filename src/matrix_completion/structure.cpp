#include "matrix_completion/structure.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "abrupt/core/error.hpp"
#include "abrupt/matrix_completion/task.hpp"
#include "core/singular_vectors.hpp"
#include "tasks/what_to_look_for.hpp"

// What matrix completion tells the analyses.

namespace abrupt {
namespace {

int64_t columns_in(const Batch& batch, const MatrixCompletionOptions& options) {
  return options.sizes.empty() ? options.columns : std::llround(std::sqrt(batch.targets.size(1)));
}

}  // namespace

at::Tensor hidden_entries(const Batch& batch) {
  if (batch.loss != Loss::squared_error || !batch.groups.contains("masked")) {
    throw InputError("this analysis needs a batch of matrix completion, with a squared error and a group `masked`");
  }
  return batch.groups.at("masked");
}

at::Tensor matrices(const Batch& batch, int64_t columns) {
  const int64_t entries = hidden_entries(batch).size(1);
  if (columns < 1 || entries % columns != 0) {
    throw InputError("sequences of ", entries, " entries are not matrices of ", columns, " columns");
  }
  return batch.targets.unflatten(1, {-1, columns});
}

ProbeTargets MatrixCompletion::probe_targets(const Batch& batch) const {
  const int64_t columns = columns_in(batch, options_);
  const auto truth = matrices(batch, columns);
  const auto shown = truth.masked_fill(hidden_entries(batch).view(truth.sizes()), 0);
  const auto first_left = right_singular_vectors(truth.mT()).slice(1, 0, 1);  // [batch, 1, row]
  return {{"masked_row", shown.repeat_interleave(columns, 1)},
          {"entry", batch.targets},
          {"singular_vector", first_left.expand({-1, batch.targets.size(1), -1})}};
}

Relations MatrixCompletion::relations(const Batch& batch) const {
  const int64_t columns = matrices(batch, columns_in(batch, options_)).size(2);
  const at::Tensor key = at::arange(batch.targets.size(1)).view({1, 1, -1}), query = key.mT();
  Relations relations = {
      .kinds = {{"itself", query == key},
                {"same_row", (query.floor_divide(columns) == key.floor_divide(columns)) & (query != key)},
                {"same_column", (query % columns == key % columns) & (query != key)}},
      .columns = columns,
      .ideal = {"same_row", "same_column"}};
  add_groups(relations, batch);
  return relations;
}

Batch MatrixCompletion::counterfactual(const Batch& batch) const {
  return encode(-batch.targets, hidden_entries(batch));
}

std::vector<Showcase> MatrixCompletion::showcases(const Batch& batch) const {
  const int64_t columns = columns_in(batch, options_), rows = matrices(batch, columns).size(1);
  const at::Tensor hidden = at::zeros({rows, columns}, at::kBool);
  for (const int64_t row : {rows / 3, 2 * rows / 3}) {
    hidden[row].fill_(true);
    hidden[row][row % columns].fill_(false);
  }
  const at::Tensor places = hidden.flatten().nonzero().contiguous();
  return {{{{"mask", "structured"}, {"hidden", std::span(places.const_data_ptr<int64_t>(), places.numel())}},
           encode(batch.targets, hidden.flatten().expand_as(batch.targets))}};
}

}  // namespace abrupt

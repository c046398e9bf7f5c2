#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include <optional>
#include <string>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/core/error.hpp"
#include "abrupt/model/inference.hpp"
#include "analysis/columns.hpp"
#include "analysis/matrices.hpp"

namespace abrupt::analysis {

Table copying(const Model& model, const Batch& batch) {
  const auto hidden = hidden_entries(batch);
  Table table;
  const auto show = [&](const char* input, const at::Tensor& values) {
    for (const auto fill : {std::optional<double>(), std::optional(0.44), std::optional(-0.24)}) {
      const auto shown = MatrixCompletion::encode(values.masked_fill(hidden, fill.value_or(0)),
                                                  fill ? at::zeros_like(hidden) : hidden);
      const auto output = predict(model, shown.tokens).squeeze(2).cpu();
      Json row = {{"input", input}, {"fill", fill ? detail::concat(*fill) : "mask"}};
      add_by_group(row, "copy_error", (output - shown.targets).square(), batch);
      add_by_group(row, "output", output, batch);
      table.push_back(std::move(row));
    }
  };

  show("low_rank", batch.targets);
  Random random(0, "analysis/full_rank");
  show("full_rank", batch.targets.take(shuffled(batch.targets.numel(), random)).view(batch.targets.sizes()));
  return table;
}

Analysis copying_analysis() {
  return on_matrices(
      [](const Subject& subject, const MatrixCompletionOptions&) { return with(copying, subject.data()); });
}

}  // namespace abrupt::analysis

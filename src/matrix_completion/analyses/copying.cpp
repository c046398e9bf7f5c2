#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include <optional>
#include <string>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/core/error.hpp"
#include "abrupt/model/inference.hpp"
#include "analysis/columns.hpp"
#include "matrix_completion/analyses/matrices.hpp"

namespace abrupt::analysis {

Table copying(const Model& model, const Batch& batch) {
  const auto hidden = hidden_entries(batch);
  Table table;
  const auto show = [&](const char* input, const at::Tensor& values) {
    for (const auto fill : {std::optional<double>(), std::optional(0.44), std::optional(-0.24)}) {
      const auto shown = MatrixCompletion::encode(values.masked_fill(hidden, fill.value_or(0)),
                                                  fill ? at::zeros_like(hidden) : hidden);
      const auto output = predict(model, shown.inputs()).squeeze(2).cpu();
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

namespace {

std::vector<Figure> copying_figures() {
  return {
      {.title = "Distance from copying",
       .caption = "At 0 the model repeats what it is shown, and answers 0 for a mask; it rises as the model does more.",
       .y = {"copy_error"},
       .series = "fill",
       .style = "input"}};
}

}  // namespace

Analysis copying_analysis() {
  Analysis analysis =
      on_matrices([](const Subject& subject, const MatrixCompletionOptions&) { return with(copying, subject.data()); });
  analysis.figures = copying_figures();
  return analysis;
}

}  // namespace abrupt::analysis

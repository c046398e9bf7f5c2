#include <ATen/TensorOperators.h>

#include "abrupt/methods/quantization/quantize.hpp"
#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "methods/quantization/quantized.hpp"

namespace abrupt::analysis {
namespace {

Table quantization(const Model& given, const Inputs& calibration, const Batch& batch) {
  const Model model = given.with_weights({}, {given.compute().device, Precision::fp32, given.compute().kernels});
  Table table = {Json{{"method", "none"}, {"bits", 32}}};
  const at::Tensor exact = add_metrics(table.back(), model, batch);
  for (const int64_t bits : {3, 4, 6}) {
    for (const std::string method : {"rounding", "gptq", "correction"}) {
      const bool fits = method != "rounding";
      const QuantizationOptions options = {bits, bits, method == "correction" ? 0.1 : 0, fits, fits};
      Json& row = table.emplace_back(Json{{"method", method}, {"bits", bits}});
      add_like_loss(row, "excess", add_metrics(row, quantize(model, calibration, options), batch) - exact, batch);
    }
  }
  return table;
}

std::vector<Figure> quantization_figures() {
  return {{.title = "Loss with few bits",
           .caption = "Weights and activations are both rounded. GPTQ also rotates, and the correction adds a tenth of "
                      "the rank in full precision.",
           .y = {"loss"},
           .series = "method",
           .menu = "bits",
           .where = {{"method", {"rounding", "gptq", "correction"}}}},
          {.title = "Loss that rounding adds",
           .caption = "A rise with the drop means that what the drop brought is more fragile than what came before.",
           .y = {"excess"},
           .series = "method",
           .menu = "bits",
           .where = {{"method", {"rounding", "gptq", "correction"}}}}};
}

}  // namespace

Analysis quantization_analysis() {
  const auto prepare = [](const Subject& subject) {
    const Experiment experiment = subject.experiment();
    const Batch data = subject.data();
    const Batch calibration = training_batch(*task_of(subject), experiment.data_seed.value_or(experiment.seed), 0,
                                             calibration_examples(subject.final_model, data.targets.size(1)));
    return with(quantization, calibration.inputs(), data);
  };
  const auto why_not_applicable = [](const Subject& subject) -> std::string {
    const Model& model = subject.final_model;
    return model.architecture().weight_layout() != nullptr ? ""
                                                           : "it needs the built-in transformer, in full precision";
  };
  return {.prepare = prepare,
          .why_not_applicable = why_not_applicable,
          .figures = quantization_figures(),
          .on_request = true};
}

}  // namespace abrupt::analysis

#include "methods/causal/pretrained.hpp"

#include <ATen/ops/tensor.h>

#include <algorithm>

#include "io/json_files.hpp"
#include "io/safetensors.hpp"

namespace abrupt::causal {

Model pretrained(const ShippedModel& shipped, const std::optional<Run>& run) {
  if (!run) {
    Model model = make_model(parse_experiment(parse_json(shipped.config)));
    SafetensorsFile(shipped.type, shipped.weights).read_into(model.weights());
    return model;
  }
  if (const auto type = run->config().value("/model/type"_json_pointer, "another kind"); type != shipped.type)
    throw InputError(run->folder(), " must be a run of the model ", shipped.type, ", but is one of ", type);
  const Model model = run->model_at(run->last_checkpoint());
  return model.with_weights({}, {.device = model.compute().device});
}

at::Tensor chunks_of(int64_t rows, int64_t size) {
  size = std::min(size, rows);
  const at::Tensor shuffled = at::tensor(Random(0, "chunks").permutation(rows));
  return shuffled.repeat({2}).slice(0, 0, (rows + size - 1) / size * size).view({-1, size});
}

}  // namespace abrupt::causal

#include <ATen/ops/tensor.h>

#include <mutex>

#include "abrupt/tasks/evaluate.hpp"
#include "bindings.hpp"
#include "config/parts.hpp"

namespace abrupt::python {
namespace {

/// A Python object that may be copied and dropped without the GIL.
using Shared = std::shared_ptr<const py::object>;

Shared share(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

/// Never destroyed, as Python has ended by then. The GIL guards it.
Registry& known_types() {
  static auto* const types = new Registry();
  return *types;
}

TaskInfo info_from(const Json& given) {
  TaskInfo info = {.dimensions = {}, .splits = {}, .drops = read_watches(given.at("drops"))};
  Fields fields(given, "the task's info");
  fields.read("vocabulary", info.dimensions.vocabulary, at_least(0));
  fields.read("positions", info.dimensions.positions, at_least(1));
  fields.read("outputs", info.dimensions.outputs, at_least(1));
  fields.read("causal", info.dimensions.causal);
  fields.read("features", info.dimensions.features, at_least(0));
  Fields splits(given.at("splits"), "the task's splits");
  for (const auto& split : given.at("splits").items()) splits.read(split.key(), info.splits[split.key()], at_least(1));
  for (const Json& floor : given.at("floors"))
    info.floors.push_back({floor.at("name"), floor.at("metric"), floor.at("value")});
  return info;
}

class PythonTask : public Task {
 public:
  explicit PythonTask(const py::object& source)
      : info_(info_from(source.attr("info").cast<Json>())), source_(share(source)) {}

  TaskInfo info() const override { return info_; }

  Batch batch(const std::string& split, std::span<Example> examples) const override {
    std::vector<int64_t> indices;
    for (const Example& example : examples) indices.push_back(example.index);
    // Runs that train together may share one Python task, and all share PyTorch's global generator.
    static std::recursive_mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    const py::gil_scoped_acquire gil;
    return batch_from(source_->attr("draw")(split, at::tensor(indices), examples.front().random.bits()));
  }

 private:
  TaskInfo info_;
  Shared source_;
};

/// `make(options, seed)` gives an object with an `info` and a `draw`.
void add_task(const std::string& type, const Json& defaults, const py::object& make) {
  known_types().tasks[type] = [defaults, maker = share(make)](Fields& fields, uint64_t seed) {
    Json options = defaults;
    for (const auto& option : options.items()) fields.read(option.key(), option.value());
    fields.finish();
    const py::gil_scoped_acquire gil;
    return std::make_unique<PythonTask>((*maker)(options, seed));
  };
}

}  // namespace

Registry registry() {
  const py::gil_scoped_acquire gil;
  return known_types();
}

Batch batch_from(py::handle batch) {
  const auto tensor = [](py::handle given) {
    return given.is_none() ? at::Tensor() : given.cast<at::Tensor>().detach().contiguous();
  };
  Batch converted = {.tokens = tensor(batch.attr("tokens")),
                     .targets = tensor(batch.attr("targets")),
                     .weights = tensor(batch.attr("weights")),
                     .counts = batch.attr("counts").cast<std::map<std::string, int64_t>>(),
                     .prompt_length = batch.attr("prompt_length").cast<int64_t>(),
                     .perplexity = batch.attr("perplexity").cast<bool>(),
                     .features = tensor(batch.attr("features")),
                     .attention_mask = tensor(batch.attr("attention_mask"))};
  converted.loss = converted.targets.is_floating_point() ? Loss::squared_error : Loss::cross_entropy;
  for (const auto& [name, members] : py::dict(batch.attr("groups")))
    converted.groups[name.cast<std::string>()] = tensor(members);
  return converted;
}

py::dict to_dict(const Batch& batch) {
  py::dict parts;
  parts["tokens"] = batch.tokens;
  parts["targets"] = batch.targets;
  parts["weights"] = batch.weights;
  parts["groups"] = batch.groups;
  parts["counts"] = batch.counts;
  parts["prompt_length"] = batch.prompt_length;
  parts["perplexity"] = batch.perplexity;
  parts["features"] = batch.features;
  parts["attention_mask"] = batch.attention_mask;
  return parts;
}

void bind_tasks(py::module_& module) {
  module.def("add_task", add_task);
  module.def("score", [](const at::Tensor& outputs, py::handle given) {
    const Batch batch = batch_from(given);
    const py::gil_scoped_release released;
    return score(outputs, batch);
  });
}

}  // namespace abrupt::python

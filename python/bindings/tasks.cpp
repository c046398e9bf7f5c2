#include <ATen/ops/tensor.h>

#include <mutex>

#include "abrupt/tasks/evaluate.hpp"
#include "bindings.hpp"
#include "config/parts.hpp"

namespace abrupt::python {
namespace {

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

  ProbeTargets probe_targets(const Batch& batch) const override {
    const auto own = ask("probe_targets", batch, [](py::handle targets) { return targets.cast<ProbeTargets>(); });
    return own ? *own : Task::probe_targets(batch);
  }

  Relations relations(const Batch& batch) const override {
    Relations all = Task::relations(batch);
    add_relations(all, ask("relations", batch, relations_from).value_or(std::vector<Relation>()));
    return all;
  }

  Batch counterfactual(const Batch& batch) const override {
    const auto own = ask("counterfactual", batch, batch_from);
    return own ? *own : Task::counterfactual(batch);
  }

 private:
  /// What a method of the task gives for the batch, unless that is None.
  template <class Convert>
  auto ask(const char* method, const Batch& batch, const Convert& convert) const
      -> std::optional<decltype(convert(py::handle()))> {
    const py::gil_scoped_acquire gil;
    const py::object answer = source_->attr("ask")(method, to_dict(batch));
    return answer.is_none() ? std::nullopt : std::optional(convert(answer));
  }

  TaskInfo info_;
  Shared source_;
};

}  // namespace

TaskType python_task(const Json& defaults, const py::object& make) {
  return [defaults, maker = share(make)](Fields& fields, uint64_t seed) {
    const Json options = read_options(fields, defaults);
    const py::gil_scoped_acquire gil;
    return std::make_unique<PythonTask>((*maker)(options, seed));
  };
}

std::vector<Relation> relations_from(py::handle relations) {
  std::vector<Relation> kinds;
  for (const auto& [name, holds] : py::dict(py::reinterpret_borrow<py::object>(relations))) {
    const auto given = holds.cast<at::Tensor>();
    kinds.push_back({name.cast<std::string>(), (given.dim() == 2 ? given.unsqueeze(0) : given).to(at::kBool)});
  }
  return kinds;
}

void add_relations(Relations& relations, const std::vector<Relation>& own) {
  if (own.empty()) return;
  relations.ideal.clear();
  for (const Relation& relation : own) {
    std::erase_if(relations.kinds, [&](const Relation& other) { return other.name == relation.name; });
    relations.kinds.push_back(relation);
    relations.ideal.push_back(relation.name);
  }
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
  module.def("score", [](const at::Tensor& outputs, py::handle given) {
    const Batch batch = batch_from(given);
    const py::gil_scoped_release released;
    return score(outputs, batch);
  });
}

}  // namespace abrupt::python

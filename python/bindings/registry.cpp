// The types that Python adds to the registry.

#include "abrupt/run/subject.hpp"
#include "analysis/built_in.hpp"
#include "analysis/figures.hpp"
#include "bindings.hpp"
#include "tasks/batches.hpp"

namespace abrupt::python {
namespace {

/// What a recorded run was given.
struct Attachment {
  Json config;
  TaskType task;
  ModelType model;
};

struct KnownTypes {
  Registry registry;
  std::map<Path, Attachment> attachments;
};

/// Never destroyed, as Python has ended by then. The GIL guards it.
KnownTypes& known_types() {
  static auto* const types = new KnownTypes();
  return *types;
}

/// `measure(model, config, step, batch)` gives rows. It gets copies, so that it cannot spoil another analysis.
void add_analysis(const std::string& name, const Json& options, const Json& figures, const py::object& measure) {
  const auto prepare = [function = share(measure)](const Subject& subject) -> Measure {
    return [function, subject, config = to_json(subject.experiment()).at("model")](const ModelAtStep& model) {
      const Batch batch = subject.data();
      const py::gil_scoped_acquire gil;
      return (*function)(model.clone(), config, model.step, to_dict(batch)).cast<Json>().get<Table>();
    };
  };
  known_types().registry.analyses[name] = {.prepare = prepare,
                                           .options = options,
                                           .figures = analysis::parse_figures(figures),
                                           .operations = analysis::forward_passes(8)};
}

/// `act(activation, point, seed)` gives the new activation. The seed is None in evaluation.
void add_action(const std::string& name, const py::object& act) {
  known_types().registry.actions[name] = [function = share(act)](const at::Tensor& activation, const HookPoint& point) {
    const std::optional<uint64_t> seed = seed_of(point.inputs, "action/" + point.name);
    const py::gil_scoped_acquire gil;
    return (*function)(activation, point.name, seed).cast<at::Tensor>();
  };
}

/// `measure(model, batch)` gives columns.
void add_measurement(const std::string& name, const py::object& measure) {
  known_types().registry.measurements[name] = [function = share(measure)](const Model& model, const Batch& held_out) {
    const Batch copy = map_tensors(held_out, [](const at::Tensor& tensor) { return tensor.clone(); });
    const py::gil_scoped_acquire gil;
    return (*function)(model.clone(), to_dict(copy)).cast<Json>();
  };
}

void attach(const Path& folder, const Json& config, const py::object& make_task, const py::object& make_model) {
  Run(folder).with_experiment(config);  // which refuses any but a recorded run
  known_types().attachments[canonical(folder)] = {config, python_task(Json::object(), make_task),
                                                  python_model(Json::object(), make_model)};
}

}  // namespace

Shared share(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

Json read_options(Fields& fields, Json defaults) {
  for (const auto& option : defaults.items()) fields.read(option.key(), option.value());
  fields.finish();
  return defaults;
}

std::optional<uint64_t> seed_of(const Inputs& inputs, const std::string& stream) {
  const std::optional<TrainingPass>& pass = inputs.training;
  return pass ? std::optional(Random(pass->seed, stream, pass->step, pass->first_example).bits()) : std::nullopt;
}

Registry registry() {
  const py::gil_scoped_acquire gil;
  return known_types().registry;
}

Run open_run(const Path& folder) {
  Registry types = registry();
  Run run(folder, types, warn);
  if (run.origin() != Origin::recorded) return run;
  const py::gil_scoped_acquire gil;
  const auto given = known_types().attachments.find(canonical(folder));
  if (given == known_types().attachments.end()) return run;
  const auto& [config, task, model] = given->second;
  types.tasks[config.at("task").at("type")] = task;
  types.models[config.at("model").at("type")] = model;
  return Run(folder, types, warn).with_experiment(config);
}

void bind_registry(py::module_& module) {
  module.def("add_task", [](const std::string& type, const Json& defaults, const py::object& make) {
    known_types().registry.tasks[type] = python_task(defaults, make);
  });
  module.def("add_model", [](const std::string& type, const Json& defaults, const py::object& make) {
    known_types().registry.models[type] = python_model(defaults, make);
  });
  module.def("add_analysis", add_analysis);
  module.def("add_action", add_action);
  module.def("add_measurement", add_measurement);
  module.def("attach", attach);
}

}  // namespace abrupt::python

#include "abrupt/hugging_face/import.hpp"
#include "abrupt/report/report.hpp"
#include "abrupt/run/evaluate_checkpoint.hpp"
#include "bindings.hpp"
#include "core/device.hpp"
#include "run/checkpoint.hpp"
#include "run/curves.hpp"
#include "run/floors.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/outputs.hpp"

namespace abrupt::python {
namespace {

Json main_drop_of(const Run& run) {
  const std::optional<Drop> drop = run.main_drop();
  return drop ? to_json(*drop) : Json();
}

c10::Device device_named(const std::string& name) {
  if (!is_device_name(name)) throw InputError("device is \"", name, "\", but must be one of auto, cpu, cuda, cuda:N");
  return find_device(name);
}

std::pair<Model, Json> load_folder(const Path& source, const std::string& device) {
  const auto [model, config] = load_hugging_face(source, {device_named(device)}, warn);
  return {model, config};
}

Model model_of(const Run& run, int64_t step, const std::optional<std::string>& device) {
  return device ? run.model_at(step, compute_of(run.experiment(), device_named(*device))) : run.model_at(step);
}

NamedTensors weights_of(const Run& run, int64_t step) {
  run_folder::require_checkpoint(run.folder(), run.checkpoints(), step);
  const Checkpoint checkpoint(run.folder(), step);
  checkpoint.verify(Checkpoint::Part::weights);
  const SafetensorsFile file = checkpoint.open_weights();
  NamedTensors weights;
  for (const std::string& name : file.names()) weights[name] = file.read(name);
  return weights;
}

py::dict drawn(const std::function<Batch()>& draw) {
  Batch batch;
  {
    const py::gil_scoped_release released;
    batch = draw();
  }
  return to_dict(batch);
}

Json evaluate_run(const Run& run, std::optional<int64_t> step, const std::string& split, const Overrides& overrides,
                  const Json& interventions, const std::optional<Path>& out, const std::vector<std::string>& record,
                  bool logits, bool force) {
  EvalOptions options = {step, split, overrides, std::nullopt, out.value_or(""), record, logits, force};
  if (!interventions.is_null()) options.interventions = parse_interventions(interventions);
  return evaluate_checkpoint(run, options, warn);
}

/// Without a `file`, that of the first folder.
Path report_runs(const std::vector<Path>& folders, const std::optional<Path>& file) {
  std::vector<Run> runs;
  std::ranges::transform(folders, std::back_inserter(runs), open_run);
  if (!file) return write_report(runs.at(0));
  write_report(runs, *file);
  return *file;
}

Path report_studies(const std::vector<Path>& folders, const std::optional<Path>& file) {
  std::vector<Study> studies;
  std::ranges::transform(folders, std::back_inserter(studies), read_study);
  if (!file) return write_study_report(studies.at(0));
  write_study_report(studies, *file);
  return *file;
}

Json study_tables(const Path& folder) {
  const Study study = read_study(folder);
  return {{"runs", study.runs}, {"summary", study.summary}};
}

}  // namespace

void bind_runs(py::module_& module) {
  py::class_<Run>(module, "Run", py::module_local())
      .def(py::init(&open_run))
      .def("config", &Run::config)
      .def("record", &Run::record)
      .def("summary", &Run::summary)
      .def(
          "metrics", [](const Run& run) { return Json(run.metrics()); }, WithoutGil())
      .def("floors", floors_of)
      .def(
          "drops", [](const Run& run) { return to_json(run.drops()); }, WithoutGil())
      .def("main_drop", main_drop_of, WithoutGil())
      .def("checkpoints", &Run::checkpoints)
      .def("last_checkpoint", &Run::last_checkpoint, WithoutGil())
      .def("checkpoint_before", &Run::checkpoint_before)
      .def("checkpoint_after", &Run::checkpoint_after)
      .def("model_at", model_of, WithoutGil())
      .def("weights_at", weights_of, WithoutGil())
      .def("data",
           [](const Run& run, const std::string& split) {
             return drawn([&] { return evaluation_data(run.experiment(), split); });
           })
      .def("batch_at", [](const Run& run, int64_t step) { return drawn([&] { return run.batch_at(step); }); })
      .def("evaluate", evaluate_run, WithoutGil())
      .def(
          "export",
          [](const Run& run, int64_t step, const Path& out, bool bare) { export_hugging_face(run, step, out, bare); },
          WithoutGil());

  module.def("load_hugging_face", load_folder, WithoutGil());
  module.def("report_runs", report_runs, WithoutGil());
  module.def("report_studies", report_studies, WithoutGil());
  module.def("holds_study", holds_study);
  module.def(
      "runs_with_checkpoints", [](const Path& study) { return runs_with_checkpoints(read_study(study)); },
      WithoutGil());
  module.def("read_study", study_tables, WithoutGil());
  module.def(
      "write_safetensors",
      [](const Path& file, const NamedTensors& tensors) { return write_safetensors(file, tensors); }, WithoutGil());
  module.def("require_replaceable", require_replaceable);
}

}  // namespace abrupt::python

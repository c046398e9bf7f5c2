#include <ATen/core/grad_mode.h>

#include "bindings.hpp"
#include "experiment/parts.hpp"
#include "optim/rules.hpp"
#include "run/checkpoint.hpp"
#include "run/layout.hpp"
#include "run/recorded.hpp"
#include "run/start.hpp"
#include "run/summary.hpp"

// What a training loop of the user's own gets: a run folder, and SWAN.

namespace abrupt::python {
namespace {

/// Writes the folder of a recorded run, and holds its lock.
class Recording {
 public:
  Recording(Path folder, const Json& config, const Json& machine, const Json& parameter_names, bool resumes)
      : folder_(std::move(folder)) {
    read_watches(config.at("drops"));
    const bool goes_on = resumes && run_folder::holds_run(folder_);
    if (!goes_on) require_vacant(folder_);
    create_folder(folder_);
    lock_.emplace(folder_, warn);
    if (!goes_on) {
      start_run(folder_, config, [&] {
        write_json(folder_ / run_folder::parameter_names, parameter_names);
        return Record{.machine = machine, .segments = {{0, config}}};
      });
    } else if (!run_folder::is_recorded(folder_) ||
               read_json(folder_ / run_folder::parameter_names) != parameter_names) {
      throw InputError(folder_, " holds a run that was not recorded from a module with these parameters");
    }
    write_summary(Run(folder_), RunStatus::running);
  }

  /// A row takes the place of any stored ones from its step on.
  void append(const Json& row) {
    const int64_t step = row.at("step");
    abandon_after(step);
    if (!log_ || log_->last_row().at("step") >= step) log_.emplace(folder_, step);
    log_->append(row);
  }

  void checkpoint(int64_t step, const NamedTensors& weights) {
    abandon_after(step);
    if (log_) log_->sync();
    Checkpoint(folder_, step).write({.step = step}, weights, {});
  }

  void close(bool finished) {
    if (log_) log_->sync();
    log_.reset();
    write_summary(Run(folder_), finished ? RunStatus::finished : RunStatus::interrupted);
    lock_.reset();
  }

 private:
  /// The checkpoints beyond the step from which a recording goes on are of a try that was given up.
  void abandon_after(int64_t first_step) {
    if (std::exchange(has_begun_, true)) return;
    Path aside = folder_ / "abandoned-1";
    for (int number = 2; exists(aside); ++number) aside = folder_ / detail::concat("abandoned-", number);
    for (const int64_t step : Checkpoint::steps_in(folder_)) {
      if (step <= first_step) continue;
      create_folder(aside / run_folder::checkpoints);
      Checkpoint(folder_, step).move_to(aside);
      remove_all(folder_ / "analysis");
    }
  }

  Path folder_;
  bool has_begun_ = false;
  std::optional<FolderLock> lock_;
  std::optional<MetricsLog> log_;
};

/// The weights are on one device, and their gradients are contiguous fp32. With none, this only checks `options`.
Json swan_options(const Json& options) {
  Fields fields(options);
  read_swan(fields);
  return fields.finish();
}

void swan_step(const Json& options, const std::vector<at::Tensor>& weights, const std::vector<at::Tensor>& gradients,
               double learning_rate) {
  Fields fields(options);
  const std::unique_ptr<UpdateRule> rule = read_swan(fields);
  fields.finish();
  if (weights.empty()) return;

  const at::NoGradGuard no_gradients;
  std::vector<Slot> slots(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    slots[i].parameter.value = weights[i];
    slots[i].gradient = gradients.at(i);
  }
  // This build may have no kernels for the device.
  rule->update(slots, {.learning_rate = learning_rate,
                       .kernels = weights.front().is_cpu() ? Kernels::tuned : Kernels::reference});
}

}  // namespace

void bind_own_loop(py::module_& module) {
  py::class_<Recording>(module, "Recording", py::module_local())
      .def(py::init<Path, const Json&, const Json&, const Json&, bool>())
      .def("append", &Recording::append)
      .def("checkpoint", &Recording::checkpoint, WithoutGil())
      .def("close", &Recording::close, WithoutGil());
  module.def("swan_options", swan_options);
  module.def("swan_step", swan_step, WithoutGil());
}

}  // namespace abrupt::python

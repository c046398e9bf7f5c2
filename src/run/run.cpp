#include "abrupt/run/run.hpp"

#include <algorithm>

#include "config/parts.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"
#include "run/built_in_parts.hpp"
#include "run/checkpoint.hpp"
#include "run/curves.hpp"
#include "run/floors.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/measuring.hpp"
#include "run/metrics_log.hpp"
#include "run/origin.hpp"
#include "run/same_data.hpp"
#include "run/summary.hpp"

namespace abrupt {
namespace {

std::vector<int64_t> some_checkpoints(const Run& run) {
  std::vector<int64_t> steps = run.checkpoints();
  if (steps.empty()) throw InputError(run.folder(), " has no checkpoint");
  return steps;
}

/// Reads one of the run's own files, and refuses it unless it has a value of each example's kind.
Json read_checked(const std::filesystem::path& file, const Json& examples) {
  Json stored = read_json(file);
  for (const auto& [key, example] : examples.items()) {
    if (!stored.contains(key) || std::string_view(stored[key].type_name()) != example.type_name()) {
      throw InputError(file, " is damaged: it lacks the ", example.type_name(), " ", key);
    }
  }
  return stored;
}

Model load_weights(const Run& run, int64_t step, const Experiment& experiment, const Compute& compute,
                   const Warn& warn) {
  run_folder::require_checkpoint(run.folder(), run.checkpoints(), step);
  const Checkpoint checkpoint(run.folder(), step);
  checkpoint.verify(Checkpoint::Part::weights);
  if (const auto foreign = checkpoint.foreign_to(read_record(run.folder())); foreign && warn) warn(*foreign);
  const auto& loaders = built_in_parts().model_loaders;
  if (loaders.contains(run.origin()))
    return loaders.at(run.origin())(run, checkpoint.open_weights(), experiment, compute);
  Model model = make_model(experiment, compute);
  checkpoint.open_weights().read_into(model.stored_tensors());
  return model;
}

/// The model as it was trained up to `step`: at the depth that it had then, and under the interventions of then.
Model load_model(const Run& run, int64_t step, Experiment experiment, const Compute& compute, const Warn& warn) {
  if (run.origin() == Origin::recorded) return load_weights(run, step, experiment, compute, warn);
  require_same_positions(run);
  const Json then = read_record(run.folder()).config_to(step);
  take_depth_from(then, experiment);
  return under_training_interventions(run, load_weights(run, step, experiment, compute, warn),
                                      parse_interventions(then.at("train").value("interventions", Json::array())),
                                      step);
}

}  // namespace

Run::Run(std::filesystem::path folder, Registry registry, Warn warn)
    : folder_(std::move(folder)), registry_(std::move(registry)), warn_(std::move(warn)) {
  if (!is_directory(folder_)) throw InputError("there is no run folder ", folder_);
  for (const char* file : {run_folder::config, run_folder::record}) {
    if (!exists(folder_ / file)) throw InputError(folder_, " is not a run folder: it has no ", file);
  }
  const Json stored = read_checked(folder_ / run_folder::record, {{"format_version", 0}});
  if (const Json& version = stored["format_version"]; version != run_folder::format_version) {
    throw InputError(folder_ / run_folder::record, " has format_version ", version, ", but this release reads only ",
                     run_folder::format_version);
  }
  origin_ = origin_of(folder_, stored);
  // A run that holds its own table finds it wherever the folder has been moved.
  if (const auto table = absolute(folder_ / run_folder::table); exists(table)) {
    for (const auto& [type, with_table] : built_in_parts().tasks_with_own_table)
      registry_.tasks[type] = with_table(table);
  }
}

Run Run::with_experiment(Json config) const {
  if (origin_ != Origin::recorded)
    throw InputError(folder_, " has a model and a task of its own, as it was not recorded from another loop");
  Run given = *this;
  given.given_config_ = std::move(config);
  return given;
}

std::string Run::name() const { return canonical(folder_).filename(); }

Json Run::config() const { return read_checked(folder_ / run_folder::config, {{"drops", Json::array()}}); }

Json Run::record() const {
  return read_checked(folder_ / run_folder::record,
                      {{"device", ""}, {"floors", Json::array()}, {"stretches", Json::array()}});
}

Json Run::summary() const { return to_json(read_summary(*this)); }

RunStatus Run::status() const { return read_summary(*this).status; }

Table Run::metrics() const {
  if (!warn_) return read_metrics(folder_);
  const std::vector<int64_t> steps = checkpoints();  // first, as training writes them after their rows
  const bool finished = status() == RunStatus::finished;
  Table rows = salvage_metrics(folder_, warn_);
  const std::optional<RowsDigest> known =
      steps.empty() ? std::nullopt : Checkpoint(folder_, steps.back()).provenance().rows;
  if (known && !known->matches(rows, finished)) {
    warn_(detail::concat("rows of ", folder_ / run_folder::metrics, " up to step ", steps.back(),
                         " are lost or changed; resuming the run replays them"));
  }
  return rows;
}

std::vector<Floor> Run::floors() const {
  std::vector<Floor> floors;
  for (const Json& floor : floors_of(*this))
    floors.push_back({floor.at("name"), floor.at("metric"), floor.at("value")});
  return floors;
}

std::vector<Drop> Run::drops() const { return find_drops(metrics(), read_watches(config().at("drops"))); }

std::optional<Drop> Run::main_drop() const { return abrupt::main_drop(drops(), read_watches(config().at("drops"))); }

std::vector<int64_t> Run::checkpoints() const { return Checkpoint::steps_in(folder_); }

int64_t Run::last_checkpoint() const {
  const std::optional<int64_t> step = Checkpoint::last_whole(folder_, warn_);
  if (!step) throw InputError(folder_, " has no whole checkpoint");
  return *step;
}

int64_t Run::checkpoint_before(int64_t step) const {
  const std::vector<int64_t> steps = some_checkpoints(*this);
  const auto later = std::ranges::upper_bound(steps, step);
  return later == steps.begin() ? steps.front() : *std::prev(later);
}

int64_t Run::checkpoint_after(int64_t step) const {
  const std::vector<int64_t> steps = some_checkpoints(*this);
  const auto found = std::ranges::lower_bound(steps, step);
  return found == steps.end() ? steps.back() : *found;
}

Experiment Run::experiment() const {
  require_task_and_model(*this);
  if (origin_ == Origin::recorded) return parse_experiment(given_config_, {}, registry_);
  const Json given = read_json(folder_ / run_folder::config);
  const std::vector<StoredSegment> segments = read_record(folder_).segments;
  Experiment experiment = naming(folder_ / run_folder::config, [&] { return parse_stored(given, registry_); });
  if (segments.back().config == given) return experiment;
  std::string difference;
  for (const StoredSegment& segment : segments) {
    Experiment trained = parse_stored(segment.config, registry_);
    trained.drops = experiment.drops;
    trained.threads = experiment.threads;
    difference = first_difference(trained, "in run.json", experiment, "here");
    if (difference.empty()) return experiment;
  }
  throw InputError(folder_ / run_folder::config, " is not the config that the run was trained with: ", difference);
}

Model Run::model_at(int64_t step) const {
  const Experiment whole = experiment();
  return load_model(*this, step, whole, compute_of(whole, recorded_device(*this, warn_)), warn_);
}

Model Run::model_at(int64_t step, const Compute& compute) const {
  return load_model(*this, step, experiment(), compute, warn_);
}

Batch Run::held_out() const { return evaluation_data(experiment()); }

Batch Run::batch_at(int64_t step) const {
  require_trained_here(*this);
  if (const int64_t steps = experiment().train.steps; step < 0 || step >= steps) {
    throw InputError(folder_, " has no batch at step ", step, ": its ", steps,
                     " updates take the batches from step 0 on");
  }
  require_same_data(*this, step);
  const Experiment then = parse_stored(read_record(folder_).config_from(step), registry_);
  return training_batch(*make_task(then), then.data_seed.value_or(then.seed), step, then.train.batch_size);
}

}  // namespace abrupt

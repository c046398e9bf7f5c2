#include "study/fork_plan.hpp"

#include "config/parts.hpp"
#include "core/device.hpp"
#include "model/transformer/growth.hpp"
#include "model/transformer/layout.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/origin.hpp"
#include "run/same_data.hpp"
#include "train/memory.hpp"

namespace abrupt {
namespace {

bool sets(const Overrides& overrides, const std::string& start) {
  return std::ranges::any_of(overrides, [&](const std::string& change) { return change.starts_with(start); });
}

void require_same_origin(const Experiment& before, const Experiment& after) {
  const Json was = to_json(before), is = to_json(after);
  for (std::string key : {"/init_seed", "/model/init_std", "/model/init_scaling", "/train/start_from"}) {
    if (was.value(Json::json_pointer(key), Json()) == is.value(Json::json_pointer(key), Json())) continue;
    std::ranges::replace(key, '/', '.');
    throw InputError("a fork cannot change ", key.substr(1), ": it decides first weights, and a fork has its parent's");
  }
  if (after.seed != before.seed && after.data_seed && after.data_seed == before.data_seed) {
    throw InputError("changing seed would have no effect on this fork, as data_seed is set; change data_seed");
  }
}

/// Growth gives the blocks other numbers, so a setting that names one by its old number would move to another block.
void require_can_grow(const Experiment& before, const Experiment& after, const Overrides& overrides) {
  const int64_t had = depth_of(before), has = depth_of(after);
  if (has == had) return;
  if (has < had) {
    throw InputError("a fork can add layers but not remove them: model.layers is ", has, ", and the parent has ", had);
  }
  const Json config = to_json(after);
  for (const auto& [key, value] : {std::pair{"train.freeze", config.at("train").at("freeze")},
                                   {"train.interventions", config.at("train").at("interventions")},
                                   {"optimizer", config.at("optimizer")}}) {
    for (int64_t block = 1; block < had; ++block) {
      const int64_t moved = deepened_index(block, had, has);
      if (moved == block || sets(overrides, key) || value.dump().find(block_prefix(block)) == std::string::npos)
        continue;
      throw InputError(key, " names block ", block, ", which becomes block ", moved, " of the deeper model; set ", key,
                       " again with the new numbers");
    }
  }
}

/// Keeps the model's number of positions from following a task of another length.
void pin_positions(Experiment& experiment, int64_t positions) {
  if (has_length_key(experiment)) experiment.model["positions"] = positions;
}

/// The dropout may differ, and the depth of a model that can grow.
void require_same_model(const Experiment& before, Experiment after) {
  const Json config = to_json(before);
  if (depth_of(before) > 0) take_depth_from(config, after);
  if (const std::string misfit = task_misfit(before, after); !misfit.empty())
    throw InputError("a fork cannot take that task: it ", misfit);
  const Json &was = config.at("model"), is = to_json(after).at("model");
  for (const auto& [key, value] : was.items()) {
    const Json asked = is.value(key, Json());
    const bool is_same_length =
        key == "positions" && has_length_key(before) && (asked.is_null() || asked == positions_of(before));
    if (asked == value || key == "dropout" || is_same_length) continue;
    throw InputError("a fork cannot change model.", key, " from ", value, " to ", asked,
                     ": its weights were trained in the parent's model");
  }
  pin_positions(after, positions_of(before));
  if (!std::ranges::equal(plan_parameters(before), plan_parameters(after), [](const auto& one, const auto& other) {
        return one.parameter.name == other.parameter.name && one.shape == other.shape;
      })) {
    throw InputError("a fork cannot take that task: its input needs other parameters than the parent's");
  }
}

/// A config with the overrides and nothing else changed: what followed a changed key is pinned where it was.
Experiment changed(Experiment before, const Overrides& overrides) {
  Json config = to_json(before);
  before.drops.reset();
  if (config == to_json(before)) config["drops"] = nullptr;  // the task's choice stays the task's
  Experiment after = parse_experiment(config, overrides, before.registry);
  require_same_origin(before, after);
  require_same_model(before, after);
  require_can_grow(before, after, overrides);

  if (after.seed != before.seed) after.init_seed = before.init_seed.value_or(before.seed);
  const int64_t positions = positions_of(before);
  if (make_task(after)->info().dimensions.positions != positions) pin_positions(after, positions);
  TrainOptions& train = after.train;
  if (train.steps != before.train.steps && !sets(overrides, "train.schedule") && !sets(overrides, "train=")) {
    const int64_t end = before.train.schedule.steps.value_or(before.train.steps);
    train.schedule.steps = end;
    if (train.steps > end && rate_factor(train.schedule, end, train.steps) == 0) {
      throw InputError("the schedule brings the learning rate to 0 at step ", end, ", so later steps would change ",
                       "nothing; to stretch it, also set train.schedule.steps=", train.steps);
    }
  }
  if (train.start_from && !train.start_from->components && train.freeze != before.train.freeze) {
    train.start_from->components = before.train.freeze;
  }
  return after;
}

History forked_history(const Run& parent, int64_t step, const Overrides& overrides) {
  require_trained_here(parent);
  run_folder::require_checkpoint(parent.folder(), parent.checkpoints(), step);
  const auto drops = parent.experiment().drops;  // they may have been edited
  const History past = history_of(parent);
  const int64_t last_step = changed(past.back().experiment, overrides).train.steps;
  if (last_step < step) throw InputError("train.steps is ", last_step, ", but the fork starts at step ", step);

  History history = past;
  for (auto [from_step, experiment] : past) {
    if (from_step < segment_from(past, step).from_step || from_step > last_step) continue;
    if (from_step == past.back().from_step) experiment.drops = drops;
    add_segment(history, {std::max(from_step, step), changed(experiment, overrides)});
  }
  return history;
}

}  // namespace

ForkPlan plan_fork(const Run& parent, int64_t step, const Overrides& overrides, const Warn& warn) {
  History history = forked_history(parent, step, overrides);
  if (!sets(overrides, "task.fingerprint=null")) require_same_data(parent, step);
  const c10::Device device =
      sets(overrides, "device=") ? find_device(history.back().experiment.device) : recorded_device(parent, warn);
  for (auto& [from_step, experiment] : history) {
    if (from_step < step) continue;
    experiment = resolved(experiment, device);
    check_memory(experiment, device);
  }
  return {history, device};
}

Experiment forked_experiment(const Run& parent, int64_t step, const Overrides& overrides) {
  return forked_history(parent, step, overrides).back().experiment;
}

void require_same_fork(const Run& run, int64_t step, const History& planned) {
  const Record record = read_record(run.folder());
  if (!record.parent) throw InputError(run.folder(), " holds a run that is not a fork");
  if (shared_steps(run) != step) {
    throw InputError(run.folder(), " holds a fork from step ", shared_steps(run), ", not from step ", step);
  }
  const std::vector<StoredSegment>& segments = record.segments;
  for (size_t i = 0; i < planned.size(); ++i) {
    if (i == segments.size() || segments[i].from_step != planned[i].from_step) {
      throw InputError(run.folder(), " holds a fork of another run");
    }
    const Experiment stored = parse_stored(segments[i].config, run.registry());
    const std::string difference = first_difference(stored, "there", planned[i].experiment, "here");
    if (!difference.empty()) throw InputError(run.folder(), " holds a fork of another config: ", difference);
  }
}

}  // namespace abrupt

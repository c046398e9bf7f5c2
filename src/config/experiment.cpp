#include "abrupt/config/experiment.hpp"

#include "config/cadence.hpp"
#include "config/frozen_and_borrowed.hpp"
#include "config/parts.hpp"
#include "config/raw_config.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "curves/metric_names.hpp"
#include "io/json_files.hpp"
#include "model/transformer/options_json.hpp"
#include "tasks/answers.hpp"
#include "tasks/batches.hpp"

namespace abrupt {
namespace {

struct SeededTask {
  std::unique_ptr<Task> task;
  uint64_t seed = 0;
};

SeededTask read_task(Fields& fields, const Registry& registry) {
  std::string type;
  uint64_t seed = 0;
  fields.choose("type", type, keys_of(registry.tasks));
  fields.read("seed", seed);
  return {registry.tasks.at(type)(fields, seed), seed};
}

SeededTask read_task(const Experiment& experiment) {
  Fields fields(experiment.task, "task");
  SeededTask task = read_task(fields, experiment.registry);
  fields.finish();
  fit_to_model(*task.task, experiment);
  return task;
}

void read_machine(Fields& fields, Experiment& experiment) {
  fields.read("device", experiment.device);
  if (!is_device_name(experiment.device)) fields.refuse("device", "but must be one of auto, cpu, cuda, cuda:N");
  const std::vector<std::string> precisions = {"fp32", "bf16", "int16", "auto"};  // in the order of `Precision`
  std::string precision = experiment.precision ? precisions.at(static_cast<size_t>(*experiment.precision)) : "auto";
  fields.choose("precision", precision, precisions);
  experiment.precision.reset();
  if (precision != "auto")
    experiment.precision = static_cast<Precision>(std::ranges::find(precisions, precision) - precisions.begin());
  fields.read("tf32", experiment.tf32);
  fields.choose("kernels", experiment.kernels, {"tuned", "reference", "fused"});
  fields.read("threads", experiment.threads, between(1, 1024));
}

void read_schedule(Fields& fields, Schedule& schedule) {
  fields.read("warmup_steps", schedule.warmup_steps, between(0, most_steps));
  fields.choose("decay", schedule.decay, {"none", "linear", "cosine"});
  fields.read("decay_fraction", schedule.decay_fraction, {.low = 0, .high = 1, .excludes_low = true});
  fields.read("final_factor", schedule.final_factor, between(0, 1));
  fields.read("steps", schedule.steps, between(0, most_steps));
}

/// What `train.measure` may name, and the columns that each can add to a row.
std::map<std::string, std::vector<std::string>> measured_columns() {
  std::vector<std::string> norms = {"weight_norm"};
  for (const std::string& component : component_names()) norms.push_back("weight_norm_" + component);
  return {{"signatures",
           {"attention_progress", "repetition", "collapse", "centred_collapse", "induction", "previous_token",
            "duplicate_token"}},
          {"weight_norm", norms},
          {"gradient_noise", {"gradient_signal", "gradient_noise", "noise_scale"}},
          {"curvature", {"curvature_top", "curvature_bottom"}}};
}

void read_train(Fields& fields, TrainOptions& train, const Registry& registry) {
  fields.read("steps", train.steps, between(0, most_steps));
  fields.read("batch_size", train.batch_size, between(1, 1e9));
  fields.read("micro_batch_size", train.micro_batch_size, between(1, 1e9));
  fields.read("recompute", train.recompute);
  read_cadence(fields, "eval_every", train.eval_every);
  fields.read("eval_size", train.eval_size, between(1, 1e9));
  fields.read("measure", train.measure);
  for (const std::string& name : train.measure) {
    std::vector<std::string> names = keys_of(measured_columns());
    std::ranges::copy(keys_of(registry.measurements), std::back_inserter(names));
    if (std::ranges::count(names, name) == 0)
      fields.refuse("measure", "but may hold only " + listing(names) + did_you_mean(name, names));
  }
  read_cadence(fields, "checkpoint_every", train.checkpoint_every);
  fields.choose("keep_optimizer", train.keep_optimizer, {"all", "last"});
  fields.nest("schedule", [&](Fields& schedule) { read_schedule(schedule, train.schedule); });
  fields.read("clip_norm", train.clip_norm, above(0));
}

Json read_watch(Fields fields, Watch& watch) {
  fields.read("metric", watch.metric);
  // Without fields the watch is only written out, and keeps its direction.
  if (!fields.peek("metric").is_null()) watch.direction = direction_by_name(watch.metric).value_or(Direction::down);
  fields.choose("direction", watch.direction, {"down", "up"});
  return fields.finish();
}

/// The names in a row of metrics, but for those that callbacks add.
std::vector<std::string> metric_names(const Task& task, const TrainOptions& train) {
  const TaskInfo info = task.info();
  std::vector<std::string> names = {"train_loss"};
  for (const std::string& name : train.measure)
    std::ranges::copy(measured_columns().at(name), std::back_inserter(names));
  const auto add = [&](const std::string& split, const std::string& prefix) {
    const Batch batch = fixed_sample(task, 0, split, 1);
    const Json row = summarize({counted_positions(batch), batch.targets, batch.targets}, batch);  // of any answers
    for (const auto& entry : row.items()) names.push_back(prefix + entry.key());
  };
  add("held_out", "");
  if (gives_help(train.interventions)) add("held_out", unaided_prefix);
  for (const std::string& split : other_evaluated_splits(info)) add(split, split + "/");
  return names;
}

void read_drops(Fields& fields, Experiment& experiment, const Task& task) {
  if (!fields.peek("drops").is_null()) experiment.drops = read_watches(fields.peek("drops"));
  const auto is_own = [&](const std::string& name) { return experiment.registry.measurements.contains(name); };
  const bool knows_columns =
      experiment.registry.prepared_callbacks.empty() && std::ranges::none_of(experiment.train.measure, is_own);
  Json list = Json::array();
  for (Watch watch : experiment.drops.value_or(task.info().drops)) {
    // Any task has these two, also one whose data is gone.
    if (watch.metric != "loss" && watch.metric != "train_loss" && knows_columns) {
      const std::vector<std::string> metrics = metric_names(task, experiment.train);
      if (std::ranges::find(metrics, watch.metric) == metrics.end()) {
        throw KeyError("drops", "drops[", list.size(), "].metric is \"", watch.metric, "\", but must be one of ",
                       listing(metrics), did_you_mean(watch.metric, metrics));
      }
    }
    list.push_back(read_watch(Fields(), watch));
  }
  fields.read("drops", list);
}

/// Leaves in `experiment.model` the keys that the config gives, but for those that its type implies.
std::unique_ptr<Architecture> read_architecture(Fields& fields, Experiment& experiment, const Dimensions& dimensions) {
  std::unique_ptr<Architecture> architecture;
  const auto read = [&](Fields& inner) {
    architecture = read_architecture(inner, experiment.registry, dimensions);
    if (!dimensions.causal || architecture->is_causal()) return;
    inner.refuse("type",
                 "which is not causal, so it would see the tokens that the task asks it to predict; mask later "
                 "positions, and in C++ override is_causal()");
  };
  const Json all = fields.nest("model", read, experiment.model);
  const Json given = std::exchange(experiment.model, Json::object());
  const Json preset = preset_choices(all.at("type"), dimensions);
  for (const auto& [key, value] : all.items()) {
    const bool follows_type = preset.contains(key) && preset[key] == value;
    if (given.contains(key) && !follows_type) experiment.model[key] = given[key].is_null() ? Json() : value;
  }
  return architecture;
}

/// Reads a config over what `experiment` holds, and returns the whole of it.
Json read_experiment(Fields fields, Experiment& experiment) {
  // Checked first, since a misspelt section would otherwise be reported as a missing type.
  Fields sections = fields;
  for (const char* key : {"seed", "init_seed", "data_seed", "device", "precision", "tf32", "kernels", "threads", "task",
                          "model", "optimizer", "train", "drops"}) {
    Json ignored;
    sections.read(key, ignored);
  }
  sections.finish();

  fields.read("seed", experiment.seed);
  fields.read("init_seed", experiment.init_seed);
  fields.read("data_seed", experiment.data_seed);
  read_machine(fields, experiment);

  const Registry& registry = experiment.registry;
  std::unique_ptr<Task> task;
  experiment.task =
      fields.nest("task", [&](Fields& inner) { task = read_task(inner, registry).task; }, experiment.task);
  if (!fields.peek("model").is_null()) experiment.model = fields.peek("model");
  fit_to_model(*task, experiment);
  const std::unique_ptr<Architecture> architecture = read_architecture(fields, experiment, task->info().dimensions);
  const std::vector<PlannedParameter> plan = architecture->parameters();
  const auto read_optimizer = [&](Fields& inner) { Optimizer(inner, registry.rules).check_against(plan); };
  experiment.optimizer = fields.nest("optimizer", read_optimizer, experiment.optimizer);
  fields.nest("train", [&](Fields& inner) {
    read_train(inner, experiment.train, registry);
    read_frozen_and_borrowed(inner, experiment, *architecture, *task);
  });
  read_drops(fields, experiment, *task);
  return fields.finish();
}

}  // namespace

Experiment parse_raw_config(const RawConfig& raw, const Registry& registry) {
  Experiment experiment;
  experiment.registry = registry;
  try {
    read_experiment(raw.fields(), experiment);
  } catch (const KeyError& error) {
    raw.blame(error);
  }
  return experiment;
}

Experiment parse_experiment(const Json& config, const Overrides& overrides, const Registry& registry) {
  RawConfig raw(config);
  raw.set(overrides);
  return parse_raw_config(raw, registry);
}

Experiment load_experiment(const std::filesystem::path& file, const Overrides& overrides, const Registry& registry) {
  const Json config = read_json(file);
  return naming(file, [&] {
    RawConfig raw(config, file.parent_path());
    raw.set(overrides);
    return parse_raw_config(raw, registry);
  });
}

Experiment checked(Experiment experiment) {
  read_experiment(Fields(), experiment);
  return experiment;
}

Json to_json(const Experiment& experiment) {
  Experiment copy = experiment;
  return read_experiment(Fields(), copy);
}

std::unique_ptr<Task> make_task(const Experiment& experiment) { return read_task(experiment).task; }

Batch evaluation_data(const Experiment& experiment, const std::string& split) {
  const auto [task, seed] = read_task(experiment);
  return fixed_sample(*task, seed, split, experiment.train.eval_size);
}

std::vector<Watch> read_watches(const Json& list) {
  if (!list.is_array())
    throw KeyError("drops", R"(drops must be a list, such as [{"metric": "loss", "direction": "down"}])");
  std::vector<Watch> watches(list.size());
  for (size_t i = 0; i < watches.size(); ++i) read_watch(Fields(list[i], detail::concat("drops[", i, "]")), watches[i]);
  return watches;
}

}  // namespace abrupt

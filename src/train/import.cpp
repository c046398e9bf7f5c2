#include "abrupt/train/import.hpp"

#include <c10/util/accumulate.h>

#include "abrupt/model/hugging_face.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "experiment/raw_config.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "model/hugging_face_config.hpp"
#include "model/hugging_face_folder.hpp"
#include "run/checkpoint.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/start.hpp"
#include "run/summary.hpp"
#include "train/memory.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr int64_t usual_sequence_length = 256;

/// The user's config, or one for fine-tuning, with the overrides.
RawConfig users_config(const ImportOptions& options) {
  const Json fine_tuning = {{"task", {{"type", "text"}}},
                            {"optimizer", {{"type", "adam"}, {"learning_rate", 2e-5}}},
                            {"train", {{"steps", 1000}, {"batch_size", 8}, {"eval_size", 64}}}};
  const Json config = options.config.empty() ? fine_tuning : read_json(options.config);
  RawConfig raw = naming(options.config, [&] { return RawConfig(config, options.config.parent_path()); });
  for (const std::string key : {"task", "optimizer"}) {
    if (!raw.json().contains(key)) raw.set({key + "=" + to_text(fine_tuning.at(key))});
  }
  for (const std::string& change : options.overrides) {
    if (change.starts_with("model.") || change.starts_with("model=")) {
      throw InputError("cannot set ", change, ": the imported folder supplies the model");
    }
  }
  raw.set(options.overrides);
  return raw;
}

/// What the task `text` must know of the model, as far as the user has not said it.
Overrides fit_text(const Json& task, const fs::path& source, const HuggingFaceConfig& config, const Warn& warn) {
  Overrides changes;
  const auto lacks = [&](const std::string& key) { return task.value(key, Json()).is_null(); };
  const auto supply = [&](const std::string& key, int64_t value) {
    if (lacks(key)) changes.push_back(detail::concat("task.", key, "=", value));
  };
  supply("vocabulary", config.vocabulary);
  supply("sequence_length", std::min(config.model.at("positions").get<int64_t>(), usual_sequence_length));
  if (config.model.at("causal") == true || !lacks("mask_token")) return changes;
  const std::optional<int64_t> mask = find_mask_token(source);
  if (!mask) warn("no tokenizer says which token is [MASK], so it is the last one; task.mask_token sets another");
  supply("mask_token", mask.value_or(config.vocabulary - 1));
  return changes;
}

/// The user's experiment with the folder's model, and the number of that model's outputs.
std::pair<Experiment, int64_t> experiment_for(const fs::path& source, const HuggingFaceConfig& config,
                                              const ImportOptions& options, const Warn& warn) {
  RawConfig raw = users_config(options);
  if (raw.json().contains("model")) {
    warn(detail::concat("the key model of ", options.config, " is not used: ", source, " supplies the model"));
  }
  const Json task = raw.json().at("task");
  const bool is_text = task.contains("type") && task["type"] == "text";
  if (is_text) raw.set(fit_text(task, source, config, warn));

  // On a text, a classifier of anything but tokens is one more head that is not used.
  const bool classifies = config.labels && (!is_text || config.labels == config.vocabulary);
  Json model = config.model;
  if (classifies) model.update({{"tied_readout", false}, {"readout_transform", false}, {"readout_bias", true}});
  raw.set({"model=" + to_text(model)});
  try {
    return {parse_raw_config(raw, options.registry), classifies ? config.labels.value_or(0) : config.vocabulary};
  } catch (const InputError& error) {
    const auto* of_key = dynamic_cast<const KeyError*>(&error);
    const bool of_model = of_key != nullptr && of_key->path().starts_with("model.");
    if (!of_model && options.config.empty()) throw;
    throw InputError(of_model ? source / HuggingFaceFolder::config_file : options.config, ": ", error.what());
  }
}

bool has_data(const Experiment& experiment) {
  return experiment.task.at("type") != "text" || !experiment.task.value("path", Json()).is_null();
}

void check_weights_fit(const Experiment& experiment, const Dimensions& dimensions, const fs::path& source) {
  int64_t bytes = 0;
  for (const auto& planned : plan_parameters(experiment.model, dimensions)) {
    bytes += c10::multiply_integers(planned.shape) * static_cast<int64_t>(sizeof(float));
  }
  if (const double there = memory_bytes(c10::kCPU); static_cast<double>(bytes) > there) {
    throw InputError("the weights in ", source, " need ", bytes / 1'000'000, " MB in fp32, but the memory has ",
                     std::llround(there / 1e6), " MB");
  }
}

}  // namespace

Run import_hugging_face(const fs::path& source, const fs::path& folder, const ImportOptions& options,
                        const Monitor& monitor) {
  const Warn warn = monitor.on_warning ? monitor.on_warning : [](const std::string&) {};
  if (!is_directory(source)) {
    throw InputError("there is no folder ", source, "; to fetch a model: hf download NAME --local-dir DIR");
  }
  run_folder::protect(folder);
  require_vacant(folder);
  const HuggingFaceConfig config = read_hugging_face_config(source / HuggingFaceFolder::config_file);
  const auto imported = std::make_shared<const HuggingFaceFolder>(source);
  const auto [given, outputs] = experiment_for(source, config, options, warn);
  if (given.train.start_from) throw InputError("train.start_from must be null: the imported folder gives the weights");
  const Dimensions dimensions = make_task(given)->info().dimensions;
  if (dimensions.vocabulary != config.vocabulary || dimensions.outputs != outputs) {
    throw InputError("the task has ", dimensions.vocabulary, " tokens and ", dimensions.outputs,
                     " outputs, but the model in ", source, " has ", config.vocabulary, " and ", outputs);
  }
  imported->check(given.model, dimensions, config.language_model || outputs == config.labels, warn);

  const c10::Device device = find_device(given.device);
  const Experiment experiment = resolved(given, device);
  check_weights_fit(experiment, dimensions, source);
  if (has_data(experiment)) check_memory(experiment, device);
  warn("dropout is off" + (config.dropouts.empty() ? "" : ", although the model has " + listing(config.dropouts)));

  create_folder(folder);
  {
    const FolderLock lock(folder);
    const FirstWeights first_weights(experiment, imported);
    start_run(folder, to_json(experiment), [&] {
      Model model(experiment.model, dimensions);
      first_weights.fill(model);
      Checkpoint(folder, 0).write({}, model.weights(), {});
      return new_record({{0, experiment}}, device, first_weights.store(folder));
    });
    write_summary(Run(folder), RunStatus::interrupted);
  }
  const Run run(folder, options.registry, monitor.on_warning);
  return has_data(experiment) ? resume(run, 0, monitor) : run;  // which takes the metrics of step 0
}

void export_hugging_face(const Run& run, int64_t step, const fs::path& folder) {
  const auto imported = imported_folder(run);
  const Model model = run.model_at(step, Compute());
  imported ? imported->write(model, step > 0, folder) : export_hugging_face(model, folder);
}

}  // namespace abrupt

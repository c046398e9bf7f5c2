#include "hugging_face/import_experiment.hpp"

#include "config/raw_config.hpp"
#include "core/names.hpp"
#include "hugging_face/folder.hpp"
#include "io/json_files.hpp"
#include "model/transformer/options_json.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr int64_t usual_sequence_length = 256;

/// The user's config, or one for fine-tuning, with the overrides.
RawConfig users_config(const ImportOptions& options) {
  const Json fine_tuning = {{"task", {{"type", "text"}}},
                            {"train", {{"steps", 1000}, {"batch_size", 8}, {"eval_size", 64}}}};
  const Json config = options.config.empty() ? fine_tuning : read_json(options.config);
  RawConfig raw = naming(options.config, [&] { return RawConfig(config, options.config.parent_path()); });
  if (!raw.json().contains("task")) raw.set({"task.type=text"});
  // By name, so that another optimizer keeps this rate, and does not take one that is meant for new weights.
  if (!raw.json().contains("optimizer")) raw.set({"optimizer.type=adam", "optimizer.learning_rate=2e-5"});
  for (const std::string& change : options.overrides) {
    if (change.starts_with("model.") || change.starts_with("model=")) {
      throw InputError("cannot set ", change, ": the imported folder supplies the model");
    }
  }
  raw.set(options.overrides);
  return raw;
}

/// What the task `text` must know of the model, as far as the user has not said it.
Overrides fit_text(const Json& task, const fs::path& source, const HuggingFaceConfig& config) {
  Overrides changes;
  const auto lacks = [&](const std::string& key) { return task.value(key, Json()).is_null(); };
  const auto supply = [&](const std::string& key, int64_t value) {
    if (lacks(key)) changes.push_back(detail::concat("task.", key, "=", value));
  };
  supply("vocabulary", config.vocabulary);
  supply("sequence_length", std::min(config.model.at("positions").get<int64_t>(), usual_sequence_length));
  if (config.model.at("causal") == true || !lacks("mask_token")) return changes;
  const std::optional<int64_t> mask = find_mask_token(source);
  if (!mask) {
    throw InputError("no tokenizer in ", source, " says which token is [MASK]; add its files, or set task.mask_token");
  }
  supply("mask_token", *mask);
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
  if (is_text) raw.set(fit_text(task, source, config));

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

}  // namespace

ImportedExperiment imported_experiment(const fs::path& source, const HuggingFaceConfig& config,
                                       const ImportOptions& options, const Warn& warn) {
  const auto [given, outputs] = experiment_for(source, config, options, warn);
  if (given.train.start_from) throw InputError("train.start_from must be null: the imported folder gives the weights");
  const Dimensions dimensions = make_task(given)->info().dimensions;
  if (dimensions.vocabulary != config.vocabulary || dimensions.outputs != outputs) {
    throw InputError("the task has ", dimensions.vocabulary, " tokens and ", dimensions.outputs,
                     " outputs, but the model in ", source, " has ", config.vocabulary, " and ", outputs);
  }
  return {given, dimensions, parse_model(given.model, dimensions), !options.new_head};
}

}  // namespace abrupt

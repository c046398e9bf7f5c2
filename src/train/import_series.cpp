#include "train/import_series.hpp"

#include <ranges>
#include <regex>

#include "abrupt/model/model.hpp"
#include "core/names.hpp"
#include "experiment/cadence.hpp"
#include "io/checksum.hpp"
#include "io/json_files.hpp"
#include "io/tensor_folder.hpp"
#include "run/checkpoint.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr const char* trainer_state = "trainer_state.json";

/// Of names such as checkpoint-500, step1000, stage1-step1000-tokens3B and seed_0-step_100k.
std::optional<int64_t> step_of_folder(const fs::path& folder) {
  static const std::regex pattern("(?:^|[-_])(?:checkpoint|step)[-_]?([0-9]+)(k?)(?:$|[-_])");
  const std::string name = folder.filename();
  std::smatch found;
  // Trainer writes a checkpoint as tmp-checkpoint-N, until it is whole.
  if (name.starts_with('.') || name.starts_with("tmp-") || !std::regex_search(name, found, pattern))
    return std::nullopt;
  const double step = std::stod(found[1]) * (found[2] == "k" ? 1000 : 1);
  if (step > most_steps) throw InputError(folder, " is past the limit of ", most_steps, " steps");
  return static_cast<int64_t>(step);
}

RowsByStep rows_of_trainer(const fs::path& file) {
  const Json state = read_python_json(file);
  if (!state.contains("log_history") || !state["log_history"].is_array()) {
    throw InputError(file, " lacks the list log_history");
  }
  RowsByStep rows;
  for (const Json& entry : state["log_history"]) {
    if (!entry.contains("step") || !entry["step"].is_number_integer() || entry["step"] < 0) {
      throw InputError(file, ": an entry of log_history needs a whole number as its step, but one is ", to_text(entry));
    }
    if (entry.contains("train_runtime")) continue;  // the closing one, with the means of the whole run
    const auto step = entry["step"].get<int64_t>();
    Json& row = rows.try_emplace(step, Json{{"step", step}}).first->second;
    for (const auto& [key, value] : entry.items()) {
      // The speed of an evaluation says nothing of the model.
      if (key.ends_with("_runtime") || key.ends_with("_per_second")) continue;
      if (value.is_number() || value.is_null()) row[key == "loss" ? "train_loss" : key] = value;
    }
  }
  return rows;
}

std::string names_of_steps(const std::vector<int64_t>& steps, const CheckpointSeries& series) {
  std::vector<std::string> names(steps.size());
  std::ranges::transform(steps, names.begin(), [&](int64_t step) { return series.at(step).filename().string(); });
  return listing(names);
}

}  // namespace

CheckpointSeries find_series(const fs::path& source, const Warn& warn) {
  CheckpointSeries series;
  std::map<int64_t, std::string> lacks;
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    const std::optional<int64_t> step = entry.is_directory() ? step_of_folder(entry.path()) : std::nullopt;
    if (!step) continue;
    if (const auto lack = TensorFolder::lack_in(entry.path())) {
      lacks[*step] = *lack;
    } else if (!series.emplace(*step, entry.path()).second) {
      throw InputError(entry.path(), " and ", series.at(*step), " are both step ", *step,
                       "; a series has one folder a step");
    }
  }
  if (series.empty() && !lacks.empty() && TensorFolder::lack_in(source)) throw InputError(lacks.begin()->second);
  for (const auto& [step, lack] : lacks) warn(detail::concat("step ", step, " is passed over: ", lack));
  return series;
}

RowsByStep read_trainer_log(const fs::path& source, const CheckpointSeries& series) {
  RowsByStep rows;
  for (const auto& [step, folder] : std::views::reverse(series)) {  // each has the log up to its own step
    if (!exists(folder / trainer_state)) continue;
    rows = rows_of_trainer(folder / trainer_state);
    break;
  }
  if (!exists(source / trainer_state)) return rows;
  // That one was written when training ended, which may have been before it was resumed.
  RowsByStep at_end = rows_of_trainer(source / trainer_state);
  return at_end.size() > rows.size() ? std::move(at_end) : std::move(rows);
}

void RepeatFinder::add(int64_t step, const Model& model) {
  std::map<std::string, uint32_t> of_matrices;
  uint32_t of_all = 0;
  for (const Parameter& parameter : model.parameters()) {
    const at::Tensor values = parameter.value.detach().cpu().contiguous();
    const uint32_t sum = crc32c({static_cast<const char*>(values.const_data_ptr()), values.nbytes()});
    of_all = crc32c(std::to_string(sum) + " ", of_all);
    // A vector may well stay as it was drawn, above all in 16 bits.
    if (parameter.role != Role::vector) of_matrices[parameter.name] = sum;
  }
  // Among thousands of checksums two can agree by chance, so the values decide.
  const auto joins = [&](Steps& alike, const Weights& weights) {
    const bool repeats = !alike.empty() && Checkpoint(run_, alike.front()).holds(weights);
    if (alike.empty() || repeats) alike.push_back(step);
    return repeats;
  };
  if (joins(by_weights_[of_all], model.weights())) return;
  for (const auto& [name, sum] : of_matrices) joins(by_matrix_[{name, sum}], {{name, model.parameter(name).value}});
}

void RepeatFinder::report(const CheckpointSeries& series, const Warn& warn) const {
  std::map<Steps, std::vector<std::string>> repeated;  // no names stand for all the weights
  for (const auto& [sum, steps] : by_weights_) repeated.try_emplace(steps);
  for (const auto& [matrix, steps] : by_matrix_) repeated[steps].push_back(matrix.first);
  for (const auto& [steps, names] : repeated) {
    if (steps.size() < 2) continue;
    warn(names.empty() ? names_of_steps(steps, series) + " hold the same weights"
                       : names_of_steps(steps, series) + " differ, but have these unchanged: " + listing(names));
  }
}

}  // namespace abrupt

#include "hugging_face/import_series.hpp"

#include <charconv>
#include <cmath>
#include <ranges>
#include <regex>
#include <set>

#include "abrupt/model/model.hpp"
#include "config/cadence.hpp"
#include "core/names.hpp"
#include "hugging_face/tensor_folder.hpp"
#include "io/checksum.hpp"
#include "io/json_files.hpp"
#include "run/checkpoint.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr const char* trainer_state = "trainer_state.json";

/// What follows each of `words` in a folder's name, in lower case, where that begins with a digit.
std::vector<std::string> texts_after(const std::string& words, const fs::path& folder) {
  std::string name = folder.filename();
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const std::regex pattern("(?:^|[^a-z])(?:" + words + ")[-_=. ]?(?=[0-9])");
  std::vector<std::string> texts;
  for (std::sregex_iterator found(name.begin(), name.end(), pattern); found != std::sregex_iterator(); ++found) {
    texts.push_back(found->suffix());
  }
  return texts;
}

constexpr const char* step_words = "(?:global)?steps?|iter(?:ation)?s?";
constexpr const char* checkpoint_words = "checkpoint|ckpt|chkpt";

bool is_numbered(const fs::path& folder) {
  return !texts_after(step_words, folder).empty() || !texts_after(checkpoint_words, folder).empty();
}

/// Of names such as checkpoint-500, Step30, stage1-step1000-tokens3B, step_1_000 and seed_0-step_1.5M. Nothing if a
/// second number follows, as in checkpoint-1-500, since either could be the step.
std::optional<int64_t> step_in_name(const fs::path& folder) {
  static const std::regex number(R"(([0-9]+(?:\.[0-9]+(?=[km]))?)([km]?)(?:$|[^a-z0-9]+(?:$|[a-z])))");
  static const std::regex thousands("^[0-9]{1,3}(?:[_,][0-9]{3})+(?![0-9])");
  std::vector<std::string> texts = texts_after(step_words, folder);
  const bool counts_steps = !texts.empty();
  if (!counts_steps) texts = texts_after(checkpoint_words, folder);
  if (texts.size() != 1) return std::nullopt;

  std::string text = texts.front();
  std::smatch found;
  if (counts_steps && std::regex_search(text, found, thousands)) {  // checkpoint_1_500 may be an epoch and a step
    text = std::regex_replace(found.str(), std::regex("[_,]"), "") + found.suffix().str();
  }
  if (!std::regex_search(text, found, number, std::regex_constants::match_continuous)) return std::nullopt;
  double step = 0;  // with its suffix as an exponent, so that 1.1k is exactly 1100
  const std::string numeral = found.str(1) + (found[2] == "k" ? "e3" : found[2] == "m" ? "e6" : "");
  std::from_chars(numeral.data(), numeral.data() + numeral.size(), step);
  if (step > most_steps) throw InputError(folder, " is past the limit of ", most_steps, " steps");
  return step == std::floor(step) ? std::optional(static_cast<int64_t>(step)) : std::nullopt;
}

std::optional<int64_t> step_in_trainer_state(const fs::path& folder) {
  if (!exists(folder / trainer_state)) return std::nullopt;
  const Json state = read_python_json(folder / trainer_state);
  std::optional<int64_t> step;
  naming(folder / trainer_state, [&] { Fields(state).read("global_step", step, between(0, most_steps)); });
  return step;
}

int64_t step_of_model(const fs::path& folder) {
  const std::optional<int64_t> named = step_in_name(folder), stated = step_in_trainer_state(folder);
  if (named && stated && *named != *stated) {
    throw InputError(folder, " is named as step ", *named, ", but its ", trainer_state, " says ", *stated,
                     "; rename it");
  }
  if (named) return *named;
  if (stated) return *stated;
  throw InputError(folder, " holds a model, but its name does not tell its step; rename it as step-N, move it out of ",
                   "the series, or import it alone");
}

bool holds_weights(const fs::path& folder) {
  return !TensorFolder::lack_in(folder) || exists(folder / "pytorch_model.bin") ||
         exists(folder / "pytorch_model.bin.index.json") || adapter_in(folder);
}

/// The folders in `source` by name, without links to their siblings, such as `latest`.
std::vector<fs::path> candidates_in(const fs::path& source) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    const std::string name = entry.path().filename();
    // Trainer writes a checkpoint as tmp-checkpoint-N, until it is whole.
    if (entry.is_directory() && !name.starts_with('.') && !name.starts_with("tmp-")) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  std::set<fs::path> numbered;
  for (const fs::path& folder : folders) {
    if (is_numbered(folder)) numbered.insert(canonical(folder));
  }
  std::erase_if(folders, [&](const fs::path& one) { return !is_numbered(one) && numbered.contains(canonical(one)); });
  return folders;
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

std::optional<fs::path> adapter_in(const fs::path& folder) {
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"}) {
    if (exists(folder / name)) return folder / name;
  }
  return std::nullopt;
}

CheckpointSeries find_series(const fs::path& source, const Warn& warn) {
  std::vector<fs::path> models;
  for (const fs::path& folder : candidates_in(source)) {
    if (holds_weights(folder) ||
        (is_numbered(folder) && exists(folder / "config.json") && !run_folder::holds_run(folder))) {
      models.push_back(folder);
    } else if (is_numbered(folder)) {
      warn(detail::concat(folder, " is passed over: it holds no Hugging Face model"));
    }
  }
  if (holds_weights(source) && std::ranges::none_of(models, is_numbered)) return {};

  CheckpointSeries series;
  for (const fs::path& folder : models) {
    // An adapter has its own refusal, once its folder's config is read.
    if (const auto lack = TensorFolder::lack_in(folder); lack && !adapter_in(folder)) throw InputError(*lack);
    const int64_t step = step_of_model(folder);
    if (!series.emplace(step, folder).second) {
      throw InputError(folder, " and ", series.at(step), " are both step ", step, "; a series has one folder a step");
    }
  }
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

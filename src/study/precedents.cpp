#include "study/precedents.hpp"

#include <cmath>
#include <numeric>

#include "abrupt/curves/statistics.hpp"
#include "config/fingerprint.hpp"
#include "config/parts.hpp"
#include "curves/forecast.hpp"
#include "run/curves.hpp"
#include "run/history.hpp"
#include "run/same_data.hpp"
#include "study/study_folder.hpp"

namespace abrupt {
namespace {

/// What decides a run's course, but for its seeds.
Json course_of(const Run& run) {
  Json config = to_json(run.experiment());
  for (const char* key : {"seed", "init_seed", "data_seed", "device", "precision", "threads", "kernels"})
    config.erase(key);
  Json& train = config["train"];
  if (train["schedule"]["decay"] != "none" && train["schedule"]["steps"].is_null())
    train["schedule"]["steps"] = train["steps"];
  if (train["schedule"]["decay"] == "none") train["schedule"].erase("steps");
  for (const char* key :
       {"steps", "eval_every", "checkpoint_every", "keep_optimizer", "measure", "recompute", "micro_batch_size"}) {
    train.erase(key);
  }
  return config;
}

/// What fixes a run's first weights, and its batches up to and including that of `step`.
Json seeds_up_to(const Run& run, int64_t step) {
  const History history = history_of(run);
  const Experiment& first = history.front().experiment;
  Json seeds = {{"init", first.init_seed.value_or(first.seed)}};
  std::optional<uint64_t> last;
  for (const auto& [from_step, experiment] : history) {
    const uint64_t seed = experiment.data_seed.value_or(experiment.seed);
    if (from_step <= step && std::exchange(last, seed) != seed) seeds[std::to_string(from_step)] = seed;
  }
  return seeds;
}

std::optional<EndedRun> ended_run(const Run& run, const std::string& name, TrialStatus status) {
  const Table rows = run.metrics();
  if (rows.empty()) return std::nullopt;
  const std::optional<Drop> drop = main_drop_in(rows, run);
  const int64_t steps = run.config().at("train").at("steps");
  const int64_t bound = status == TrialStatus::diverged ? steps : rows.back().at("step").get<int64_t>();
  return EndedRun{name, rows, drop, drop ? std::optional(drop->step) : std::nullopt, bound, steps};
}

/// Its mean over (from, to], or without a point there its last value before.
double mean_between(const Curve& curve, double from, double to) {
  const auto place = [&](double step) {
    return std::ranges::upper_bound(curve.steps, static_cast<int64_t>(step)) - curve.steps.begin();
  };
  const int64_t end = place(to), first = std::min(place(from), end - 1);
  if (end == 0) return NAN;
  return std::reduce(curve.values.begin() + first, curve.values.begin() + end) / static_cast<double>(end - first);
}

/// A metric, and the last step at which the forecast's own run has it.
struct Signal {
  std::string metric;
  double until;
};

constexpr std::array feature_names = {"", " (mean)", " (change)"};

std::vector<double> features_of(const Table& rows, const std::vector<Signal>& signals) {
  std::vector<double> features;
  for (const auto& [metric, until] : signals) {
    const Curve curve = curve_of(rows, metric);
    const double recent = mean_between(curve, 0.85 * until, until);
    features.insert(features.end(), {mean_between(curve, 0.95 * until, until), recent,
                                     recent - mean_between(curve, earliest_share_read * until, 0.7 * until)});
  }
  return features;
}

std::vector<Signal> signals_in(const Table& rows, const std::vector<std::string>& wanted) {
  std::map<std::string, double> last_steps;
  for (const Json& row : rows) {
    for (const auto& [metric, value] : row.items()) {
      if (value.is_number() && (wanted.empty() || std::ranges::count(wanted, metric) > 0))
        last_steps[metric] = row.at("step");
    }
  }
  for (const char* clock : {"step", "seconds", "learning_rate"}) last_steps.erase(clock);
  std::vector<Signal> signals;
  signals.reserve(last_steps.size());
  for (const auto& [metric, until] : last_steps) signals.push_back({metric, until});
  return signals;
}

}  // namespace

std::optional<Drop> main_drop_in(const Table& rows, const Run& run) {
  const std::vector<Watch> watches = read_watches(run.config().at("drops"));
  return main_drop(find_drops(rows, watches), watches);
}

std::vector<EndedRun> read_precedents(const std::filesystem::path& study, const Run& run, int64_t step) {
  const Json course = course_of(run), seeds = seeds_up_to(run, step);
  std::map<size_t, bool> is_alike;  // by cell
  std::vector<EndedRun> precedents;
  std::string change;
  for (const Trial& trial : trials_of(study_folder::read_cells(study))) {
    const TrialStatus status = study_folder::status_of(study, trial.name);
    if (!is_settled(status)) continue;
    try {
      const Run other(study / trial.name, run.registry());
      if (!is_alike.contains(trial.cell)) is_alike.emplace(trial.cell, course_of(other) == course);
      if (!is_alike[trial.cell] || seeds_up_to(other, step) == seeds) continue;
      if (const Json own = last_fingerprint(run); change.empty() && !own.is_null())
        change = data_change(last_fingerprint(other), own);
      if (std::optional<EndedRun> ended = ended_run(other, trial.name, status)) precedents.push_back(std::move(*ended));
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the study's own tables name a damaged run
    }
  }
  if (!change.empty()) throw InputError("the task has changed between ", study, " and ", run.folder(), ": ", change);
  return precedents;
}

void keep_waiting(std::vector<EndedRun>& precedents, const Table& rows, int64_t step) {
  std::erase_if(precedents, [&](const EndedRun& other) {
    return other.wait.value_or(other.bound + 1) <= step || other.rows.back().at("step") < rows.back().at("step");
  });
}

Forecast forecast_from(const Table& rows, int64_t step, const std::vector<EndedRun>& waiting,
                       const std::vector<std::string>& metrics, double coverage) {
  const std::vector<Signal> signals = signals_in(rows, metrics);
  // The outcome is the logarithm of the wait from a little before now, so that waits near 0 do not dominate.
  const double origin = 0.9 * static_cast<double>(step) - 1;
  std::vector<Precedent> precedents;
  std::vector<Wait> waits;  // as a study counts them
  for (const EndedRun& other : waiting) {
    const auto end = static_cast<double>(other.wait.value_or(other.bound));
    precedents.push_back({features_of(other.rows, signals), std::log(end - origin), !other.wait});
    waits.push_back({static_cast<double>(other.wait.value_or(other.steps)), !other.wait});
  }
  const Prediction prediction = predict_outcome(precedents, features_of(rows, signals), coverage);
  const auto step_of = [&](double outcome) {
    return std::max<int64_t>(std::llround(origin + std::exp(outcome)), step + 1);
  };
  Forecast forecast = {.low = step_of(prediction.low),
                       .made_at = step,
                       .looked_ahead_to = std::max(rows.back().at("step").get<int64_t>(), step),
                       .runs = std::ssize(waiting),
                       .method = "regression",
                       .not_dropped = std::ranges::count(waits, true, &Wait::censored)};
  if (std::isfinite(prediction.median)) forecast.step = step_of(prediction.median);
  if (std::isfinite(prediction.high)) forecast.high = step_of(prediction.high);
  if (const std::optional<double> median = kaplan_meier(waits).median)
    forecast.median_of_others = std::llround(*median);
  std::multimap<double, std::string, std::greater<>> by_weight;
  for (size_t i = 0; i < prediction.weights.size(); ++i) {
    by_weight.emplace(std::abs(prediction.weights[i]),
                      signals[i / feature_names.size()].metric + feature_names.at(i % feature_names.size()));
  }
  for (const auto& [weight, name] : by_weight) {
    if (weight > 0 && forecast.signals.size() < 3) forecast.signals.push_back(name);
  }
  return forecast;
}

}  // namespace abrupt

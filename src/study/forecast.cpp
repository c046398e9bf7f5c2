#include "abrupt/study/forecast.hpp"

#include <utility>

#include "config/parts.hpp"
#include "core/names.hpp"
#include "curves/forecast.hpp"
#include "run/curves.hpp"
#include "run/machine.hpp"
#include "study/precedents.hpp"
#include "study/replayed_signals.hpp"
#include "study/rows.hpp"
#include "study/study_folder.hpp"
#include "train/segmented_trainer.hpp"

namespace abrupt {
namespace {

/// In steps of training, each of which costs three forward passes over its batch.
double cost_of_a_row(const Experiment& experiment) {
  const TaskInfo info = make_task(experiment)->info();
  std::vector<std::string> splits = other_evaluated_splits(info);
  splits.emplace_back("held_out");
  double examples = 0;
  for (const std::string& split : splits) {
    examples += static_cast<double>(std::min(experiment.train.eval_size, info.splits.at(split).value_or(INT64_MAX)));
  }
  return examples / 3 / static_cast<double>(experiment.train.batch_size);
}

/// Trains on from the last checkpoint up to `step`, and adds the rows that it can afford.
void look_ahead(const Run& run, int64_t step, Table& rows, const Warn& warn) {
  History history = history_of(run);
  std::erase_if(history, [&](const Segment& segment) { return segment.from_step > 0 && segment.from_step >= step; });
  TrainOptions& options = history.back().experiment.train;
  options.measure.clear();  // which would cost more than the steps
  options.schedule.steps = options.schedule.steps.value_or(options.steps);
  options.steps = std::max(options.steps, 2 * step);

  const std::optional<Counters> start = last_resume_point(run, history, step, warn);
  const DueSteps due(options.eval_every, options);
  const double row_cost = cost_of_a_row(history.back().experiment), budget = static_cast<double>(step) / 10;
  int64_t last = 0;
  double cost = 0;
  for (int64_t next = (start ? start->step : 0) + 1; ++cost <= budget; ++next) {
    if (next <= step || !due.contains(next)) continue;
    cost += row_cost;
    if (cost <= budget) last = next;
  }
  if (last == 0) return;

  SegmentedTrainer training = SegmentedTrainer::restored(run, history, recorded_device(run, warn), start);
  try {
    while (training.step() < last) {
      training.take_step();
      if (!training.row_is_due()) continue;
      if (training.step() > step) rows.push_back(training.trainer().evaluate());
      training.trainer().restart_train_loss();
    }
  } catch (const NonFiniteLoss& divergence) {
    if (warn) warn(detail::concat("looking ahead, the run diverges at step ", divergence.step));
  }
}

/// Gives the rows of a run the signals that it did not log, unless it has all of the metrics that are asked for.
class SignalSupplier {
 public:
  /// `last_step` is that of the last row that the forecast's own run has logged.
  SignalSupplier(int64_t last_step, const ForecastOptions& options, const Warn& warn)
      : last_step_(last_step), options_(options), warn_(warn) {}

  void supply(const Run& run, Table& rows, const std::optional<std::filesystem::path>& cache = {}) {
    const auto is_logged = [&](const std::string& metric) { return !curve_of(rows, metric).steps.empty(); };
    if (!options_.metrics.empty() && std::ranges::all_of(options_.metrics, is_logged)) return;
    const auto before_step = [&] {
      if (options_.should_stop && options_.should_stop()) throw Error("the forecast was stopped");
      if (cache && !std::exchange(has_told_, true) && warn_) {
        warn_(detail::concat("the study's runs did not log their signals, so each is replayed up to step ", last_step_,
                             "; later forecasts reuse that"));
      }
    };
    const auto first_step = static_cast<int64_t>(earliest_share_read * static_cast<double>(last_step_));
    naming(detail::concat("measuring the signals of ", run.folder(), " (--metric loss needs none)"),
           [&] { add_signals(run, rows, {first_step, last_step_, before_step, warn_}, cache); });
  }

 private:
  int64_t last_step_;
  const ForecastOptions& options_;
  const Warn& warn_;
  bool has_told_ = false;
};

Forecast seen_forecast(const Drop& drop, int64_t step, int64_t horizon) {
  return {.step = drop.step,
          .low = drop.start,
          .high = drop.end,
          .made_at = step,
          .looked_ahead_to = horizon,
          .method = "seen"};
}

}  // namespace

Forecast forecast(const Run& run, const ForecastOptions& options, const Warn& warn) {
  if (run.origin() == Origin::recorded)
    throw InputError(run.folder(), " is a recorded run, which has no config to find its like by");
  const int64_t step = options.step ? *options.step : run.last_checkpoint();
  const Experiment experiment = run.experiment();
  if (run.config().at("drops").empty()) throw InputError(run.folder(), " watches no curve: its drops is empty");
  Table rows = run.metrics();
  const int64_t reached = rows.empty() ? 0 : rows.back().at("step").get<int64_t>();
  if (step < 1 || step > reached)
    throw InputError("step is ", step, ", but must be from 1 to ", reached, ", where the run's rows end");
  // A row that only marks a stop is left out too, so that a run gives the same forecast whether it was stopped or not.
  const DueSteps due(experiment.train.eval_every, experiment.train);
  std::erase_if(
      rows, [&](const Json& row) { return row.at("step") > step || (row.at("step") == step && !due.contains(step)); });
  if (rows.empty()) throw InputError(run.folder(), " has no row of metrics up to step ", step);

  std::vector<EndedRun> precedents =
      options.study ? read_precedents(*options.study, run, step) : std::vector<EndedRun>();
  if (options.study && precedents.size() < least_precedents) {
    throw InputError(*options.study, " has ", precedents.size(),
                     " ended runs of this config with other seeds, but a forecast needs ", least_precedents);
  }
  if (const std::optional<Drop> seen = main_drop_in(rows, run)) return seen_forecast(*seen, step, step);

  SignalSupplier signals(rows.back().at("step"), options, warn);
  if (options.study) signals.supply(run, rows);
  for (const std::string& metric : options.metrics) {
    if (!rows.back().contains(metric))
      throw InputError("the run's rows have no ", metric, "; train.measure adds columns to them");
  }
  if (options.looks_ahead) look_ahead(run, step, rows, warn);
  const int64_t horizon = std::max(step, rows.back().at("step").get<int64_t>());
  if (const std::optional<Drop> seen = main_drop_in(rows, run)) return seen_forecast(*seen, step, horizon);

  keep_waiting(precedents, rows, step);
  if (!options.study || precedents.size() < least_precedents) {
    if (warn) {
      warn((options.study ? detail::concat("fewer than ", least_precedents,
                                           " of the study's runs stayed on their plateau this long")
                          : "there is no study of other seeds to learn from") +
           ", so this is only a prior bound: the steps that were seen");
    }
    return {.low = horizon, .made_at = step, .looked_ahead_to = horizon, .method = "prior"};
  }
  // With fewer drops no signal gets a weight, so none is worth a replay.
  const auto drops = std::ranges::count_if(precedents, [](const EndedRun& other) { return other.wait.has_value(); });
  if (std::cmp_greater_equal(drops, least_precedents)) {
    for (EndedRun& other : precedents) {
      signals.supply(Run(*options.study / other.name, run.registry()), other.rows,
                     study_folder::signal_cache(*options.study, other.name));
    }
  }
  return forecast_from(rows, step, precedents, options.metrics);
}

Json to_json(const Forecast& forecast) {
  return {{"step", or_null(forecast.step)},
          {"low", forecast.low},
          {"high", or_null(forecast.high)},
          {"made_at", forecast.made_at},
          {"looked_ahead_to", forecast.looked_ahead_to},
          {"method", forecast.method},
          {"runs", forecast.runs},
          {"not_dropped", forecast.not_dropped},
          {"median_of_others", or_null(forecast.median_of_others)},
          {"signals", forecast.signals}};
}

}  // namespace abrupt

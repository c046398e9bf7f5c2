#include "abrupt/study/explain.hpp"

#include <cstring>
#include <numeric>

#include "abrupt/analysis/analyze.hpp"
#include "abrupt/study/fork.hpp"
#include "abrupt/study/sweep.hpp"
#include "analysis/built_in.hpp"
#include "analysis/findings.hpp"
#include "analysis/steps.hpp"
#include "config/cadence.hpp"
#include "core/device.hpp"
#include "io/json_files.hpp"
#include "run/history.hpp"
#include "run/layout.hpp"
#include "run/origin.hpp"
#include "study/cell.hpp"
#include "study/handed_parts.hpp"
#include "study/rows.hpp"
#include "study/study_folder.hpp"
#include "study/verdict.hpp"

namespace abrupt {
namespace {

/// A fresh run trains for at most this many times the explained run's drop step.
constexpr int64_t patience = 3;
/// A placebo run trains for at most about this many times the median `learned_step` of its part's runs.
constexpr double placebo_patience = 1.5;
constexpr int64_t most_seeds = 1000;

Drop drop_to_explain(const Run& run) {
  require_trained_here(run);
  if (run.origin() != Origin::trained)
    throw InputError(run.folder(), " began from imported weights, so fresh seeds would not repeat its training");
  const History history = history_of(run);
  const Json first = to_json(history.front().experiment);
  for (const auto& [from_step, experiment] : history) {
    const Json config = to_json(experiment);
    for (const char* key :
         {"/task", "/model", "/optimizer", "/train/batch_size", "/train/freeze", "/train/interventions"}) {
      if (config.at(Json::json_pointer(key)) == first.at(Json::json_pointer(key))) continue;
      throw InputError(run.folder(), " changed its ", std::strrchr(key, '/') + 1, " at step ", from_step,
                       ", so fresh seeds would not repeat its training; explain a run that kept one config");
    }
  }
  const std::optional<Drop> drop = run.main_drop();
  if (!drop) throw InputError(run.folder(), " has no drop to explain");
  if (run.last_checkpoint() < drop->step)
    throw InputError(run.folder(), " has no checkpoint after its drop; resume it first");
  return *drop;
}

/// The run's config for fresh seeds, with the control as its first case.
Sweep sweep_of_fresh_seeds(const Run& run, const Drop& drop, const ExplainOptions& options) {
  Experiment fresh = run.experiment();
  TrainOptions& train = fresh.train;
  fresh.init_seed.reset();
  fresh.data_seed.reset();
  fresh.threads.reset();
  // Keep the original schedule's length. If the learning rate decays, train no longer than the original run.
  train.schedule.steps = train.schedule.steps.value_or(train.steps);
  train.steps = std::min(patience * drop.step, train.schedule.decay == Decay::none ? most_steps : train.steps);
  train.checkpoint_every = std::vector<int64_t>();
  train.keep_optimizer = KeepOptimizer::last;

  Sweep sweep = {.base = to_json(fresh),
                 .cases = {{control_case, Json::object()}},
                 .registry = run.registry(),
                 .level = std::midpoint(drop.before, drop.after)};
  sweep.seeds.resize(options.seeds);
  std::iota(sweep.seeds.begin(), sweep.seeds.end(), options.first_seed.value_or(fresh.seed + 1));
  return sweep;
}

std::string cost_in_words(const Run& run, const Drop& drop, const Sweep& sweep, const ExplainOptions& options) {
  const auto runs = static_cast<int64_t>(sweep.cases.size() * sweep.seeds.size());
  const auto threads = static_cast<double>(run.experiment().threads.value_or(1)),
             jobs = static_cast<double>(options.jobs.value_or(available_cores()));
  const double minutes = seconds_at(run.metrics(), drop.step) / 60 * static_cast<double>(runs) * threads / jobs;
  return detail::concat("This trains ", runs, " runs: ", sweep.seeds.size(), " seeds of a control and of each of ",
                        sweep.cases.size() - 1, " parts. Each stops once it has learned, or at step ",
                        sweep.base.at("train").at("steps"), ". If they wait as long as this run did, that takes about ",
                        std::max<int64_t>(std::llround(minutes), 1),
                        " min. Each part from the run's weights that helps adds a few short runs.");
}

/// The findings of the analyses that say what forms in the drop, or nothing if interrupted.
std::optional<std::vector<std::string>> look_inside(const Run& run, const Monitor& monitor) {
  try {
    if (zoom(run, std::nullopt, monitor).interrupted) return std::nullopt;
  } catch (const Error& failed_replay) {  // as on another machine; the existing checkpoints can still be analysed
    if (monitor.on_warning) monitor.on_warning(failed_replay.what());
  }
  const Subject subject = {run, "held_out", run.model_at(run.last_checkpoint())};
  const std::map<std::string, Analysis> known = analysis::known(run.registry());
  AnalyzeOptions options;
  for (const char* name : {"ablation", "attention", "circuit", "fourier"}) {
    const auto& why_not = known.at(name).why_not_applicable;
    if (!why_not || why_not(subject).empty()) options.names.emplace_back(name);
  }
  if (options.names.empty()) return {{analysis::drop_in_words(run).value_or("")}};
  const std::set<int64_t> steps =
      analysis::choose_steps(run, {}, run.last_checkpoint(), [](const std::string&) {}).for_cheap;
  options.steps.assign(steps.begin(), steps.end());
  const AnalyzeSummary summary = analyze(run, options, monitor);
  return summary.interrupted ? std::nullopt : std::optional(summary.findings);
}

/// Untrained weights may never let a model learn, and it is enough to see that they are slower than the part. A placebo
/// that has runs already, from a call with fewer seeds, keeps its length.
int64_t placebo_steps(const Sweep& wanted, const std::filesystem::path& folder, const std::string& name,
                      double wait_of_part) {
  const std::filesystem::path first_run = folder / run_name({name}, wanted.seeds.front());
  if (run_folder::holds_run(first_run)) return Run(first_run).config().at("train").at("steps");
  return std::min<int64_t>(std::llround(placebo_patience * wait_of_part) + 1, wanted.base.at("train").at("steps"));
}

/// The finished study, or nothing if the sweep was interrupted. Throws if a run failed.
std::optional<Study> train_all(const Sweep& wanted, const std::filesystem::path& folder, const ExplainOptions& options,
                               const Monitor& monitor) {
  Study study = sweep(wanted, folder,
                      {.jobs = options.jobs,
                       .on_progress = monitor.on_progress,
                       .on_warning = monitor.on_warning,
                       .should_stop = monitor.should_stop,
                       .stop_when_learned = true});
  for (const Json& row : study.runs) {
    if (row.contains("error"))
      throw Error("the run ", row.at("run").get<std::string>(), " failed: ", row.at("error").get<std::string>());
  }
  if (study.summary.is_null() || study.summary.at("status") != "finished") return std::nullopt;
  return study;
}

}  // namespace

Json explain(const Run& run, const std::filesystem::path& folder, const ExplainOptions& options,
             const Monitor& monitor) {
  if (options.seeds < 2 || options.seeds > most_seeds)
    throw InputError("seeds is ", options.seeds, ", but must be from 2 to ", most_seeds);
  if (options.jobs.value_or(1) < 1) throw InputError("jobs is ", options.jobs.value_or(1), ", but must be at least 1");
  const Drop drop = drop_to_explain(run);
  study_folder::require_usable(folder);
  const auto announce = [&](const std::string& sentence) {
    if (options.on_stage) options.on_stage(sentence);
  };
  const std::vector<HandedPart> parts =
      options.parts.empty() ? parts_to_hand_over(run, monitor.on_warning) : options.parts;
  if (parts.empty())
    throw InputError("the model of ", run.folder(), " shows no heads, MLPs or embeddings to hand over");
  Sweep wanted = sweep_of_fresh_seeds(run, drop, options);
  for (size_t index = 0; index < parts.size(); ++index)
    wanted.cases[part_case(parts[index], index)] = parts[index].changes;
  plan_sweep(wanted, folder);  // which refuses a bad part, or a folder with another study
  announce(cost_in_words(run, drop, wanted, options));

  announce("Replaying the drop, and finding what forms in it.");
  std::optional<std::vector<std::string>> findings = look_inside(run, monitor);
  if (!findings) return nullptr;
  announce("Training fresh seeds with each part handed over.");
  std::optional<Study> study = train_all(wanted, folder, options, monitor);
  if (!study) return nullptr;

  Json result = judge_parts(*study, parts);
  for (size_t index = 0; index < parts.size(); ++index) {
    const Json& judged = result["parts"][index];
    if (judged["helps"] != true || parts[index].placebo.is_null()) continue;
    const std::string name = placebo_case(parts[index], index);
    wanted.cases[name] = parts[index].placebo;
    wanted.cases[name]["train.steps"] = placebo_steps(wanted, folder, name, median_wait(judged));
  }
  if (const size_t placebos = wanted.cases.size() - parts.size() - 1; placebos > 0) {
    announce(detail::concat("Training ", placebos * wanted.seeds.size(),
                            " more runs, which get the parts that helped as they were before training."));
    study = train_all(wanted, folder, options, monitor);
    if (!study) return nullptr;
    result = judge_parts(*study, parts);
  }

  std::ranges::stable_sort(result["parts"].get_ref<Json::array_t&>(), {},
                           [](const Json& part) { return std::pair(part.at("helps") != true, median_wait(part)); });
  Json stored = result;
  stored["findings"] = verdict_in_words(result);
  write_json(run.folder() / "analysis" / analysis::explanation_file, stored);
  for (const Json& sentence : stored["findings"]) findings->push_back(sentence);
  result.update({{"level", wanted.level.value_or(0)}, {"metric", drop.metric}, {"findings", *findings}});
  write_json(folder / analysis::explanation_file, result);
  return result;
}

}  // namespace abrupt

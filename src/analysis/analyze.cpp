#include "abrupt/analysis/analyze.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "analysis/built_in.hpp"
#include "analysis/figures.hpp"
#include "analysis/findings.hpp"
#include "analysis/steps.hpp"
#include "analysis/stored_table.hpp"
#include "analysis/weights/recorded.hpp"
#include "config/fingerprint.hpp"
#include "core/device.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/measuring.hpp"
#include "run/same_data.hpp"
#include "tasks/splits.hpp"

namespace abrupt {
namespace {

using Analyses = std::map<std::string, Analysis>;

// For one checkpoint. Two cores do some 10¹¹ operations a second.
constexpr double most_cheap_operations = 4e11, least_slow_operations = 3e13;

Analyses choose_analyses(const Subject& subject, const Analyses& known, const std::vector<std::string>& names,
                         std::map<std::string, std::string>& left_out) {
  const auto known_names = keys_of(known);

  Analyses chosen;
  for (const auto& name : names.empty() ? known_names : names) {
    if (!known.contains(name)) throw InputError("there is no analysis ", name, guess_or_choices(name, known_names));
    const auto& analysis = known.at(name);
    const std::string misfit = analysis.why_not_applicable ? analysis.why_not_applicable(subject) : "";
    const auto is_slow = [&] {
      return analysis.on_request || (analysis.operations && analysis.operations(subject) > least_slow_operations);
    };
    if (misfit.empty() && names.empty() && is_slow()) {
      left_out[name] = "it takes long, so it runs only when it is named";
    } else if (misfit.empty()) {
      chosen[name] = analysis;
    } else if (names.empty()) {
      left_out[name] = misfit;
    } else {
      throw InputError(name, " does not fit this run: ", misfit);
    }
  }
  return chosen;
}

std::string checksum(const Model& model) {
  uint32_t sum = 0;
  for (const auto& parameter : model.parameters()) {
    const auto values = parameter.value.cpu().contiguous();
    sum = crc32c({static_cast<const char*>(values.const_data_ptr()), values.nbytes()}, sum);
  }
  return std::to_string(sum);
}

uint32_t program_checksum() {
  static const uint32_t sum = file_crc32c("/proc/self/exe");
  return sum;
}

/// One analysis on its way through the checkpoints.
struct Job {
  std::string name;
  Analysis analysis;
  analysis::StoredTable table;
  Json final_step;  ///< a column of its rows, or none
  Measure measure{};

  Table rows(const Subject& subject, const Model& model, int64_t step) {
    if (!measure) measure = analysis.prepare(subject);
    Table labelled;
    for (const auto& measurement : measure({model, step})) {
      Json& row = labelled.emplace_back(Json{{"step", step}, {"split", subject.split}});
      row.update(final_step);
      row.update(measurement);
    }
    return labelled;
  }
};

/// All of a config that an analysis's rows depend on.
Json settings_of(const Json& config) {
  return {{"task", config.at("task")},
          {"eval_size", config.at("train").at("eval_size")},
          {"precision", config.at("precision")}};
}

/// The interventions of each segment of a run's training; empty if it never had any.
Json interventions_of(const Run& run) {
  Json by_step = Json::object();
  if (run.origin() == Origin::recorded) return by_step;  // whose config is whatever its loop gave
  for (const auto& segment : read_record(run.folder()).segments) {
    const Json list = segment.config.value("/train/interventions"_json_pointer, Json::array());
    if (!list.empty() || !by_step.empty()) by_step[std::to_string(segment.from_step)] = list;
  }
  return by_step;
}

std::vector<Job> plan_jobs(const Analyses& analyses, const Subject& subject, int64_t final_step,
                           const Json& shared_settings, const std::filesystem::path& folder) {
  const std::string final_weights = checksum(subject.final_model);
  std::vector<Job> jobs;
  for (const auto& [name, analysis] : analyses) {
    const Json column = analysis.uses_final_model ? Json{{"final_step", final_step}} : Json::object();
    Json settings = {{"options", analysis.options}};
    settings.update(shared_settings);
    // The code of a program's own analysis is known only as part of that program.
    if (subject.run.registry().analyses.contains(name)) settings["program"] = program_checksum();
    if (const std::string code = subject.final_model.architecture().code_version(); !code.empty())
      settings["model_code"] = code;
    if (analysis.uses_final_model) settings["final_model"] = {final_step, final_weights};
    if (analysis.uses_all_checkpoints) settings["checkpoints"] = subject.run.checkpoints();
    if (const std::optional<Run>& other = subject.other; other && analysis.uses_other_run) {
      const Model last = other->model_at(other->last_checkpoint(), subject.final_model.compute());
      settings["other"] = {other->name(), other->checkpoints(), checksum(last)};
      if (Json list = interventions_of(*other); !list.empty()) settings["other"].push_back(std::move(list));
    }
    analysis::store_figures(folder, name, analysis.figures);
    jobs.push_back({name, analysis, {folder, name, settings}, column});
  }
  return jobs;
}

std::vector<int64_t> steps_of(const Analysis& analysis, const analysis::Steps& steps, const Subject& subject) {
  if (analysis.uses_all_checkpoints) return subject.run.checkpoints();
  const bool is_cheap =
      steps.for_cheap != steps.for_any && analysis.operations && analysis.operations(subject) <= most_cheap_operations;
  const std::set<int64_t>& chosen = is_cheap ? steps.for_cheap : steps.for_any;
  return {chosen.begin(), chosen.end()};
}

void work_through(const analysis::Steps& steps, std::vector<Job>& jobs, const Subject& subject, const Monitor& monitor,
                  AnalyzeSummary& summary) {
  std::map<int64_t, std::vector<Job*>> due;
  int64_t total = 0, done = 0;
  for (Job& job : jobs) {
    for (const int64_t step : steps_of(job.analysis, steps, subject)) {
      due[step].push_back(&job);
      ++total;
    }
  }
  for (const auto& [step, of_step] : due) {
    std::optional<Model> model;
    try {
      model = subject.run.has_experiment() ? subject.model_at(step) : analysis::recorded_model(subject.run, step);
    } catch (const Error& error) {
      if (steps.for_any.size() == 1) throw;
      monitor.on_warning(detail::concat("step ", step, " is passed over: ", error.what()));
      done += std::ssize(of_step);
      continue;
    }
    const auto weights = checksum(*model);
    for (Job* next : of_step) {
      Job& job = *next;
      summary.interrupted = monitor.should_stop();
      if (summary.interrupted) return;
      monitor.on_progress({done++, total, {{"analysis", job.name}, {"checkpoint", step}}});
      if (job.table.has(subject.split, step, weights)) {
        ++summary.reused;
      } else {
        job.table.save(subject.split, step, weights, job.rows(subject, *model, step));
        ++summary.computed;
      }
    }
    summary.steps.push_back(step);
  }
}

Monitor with_every_member(Monitor monitor) {
  if (!monitor.on_progress) monitor.on_progress = [](auto&&...) {};
  if (!monitor.on_warning) monitor.on_warning = [](auto&&...) {};
  if (!monitor.should_stop) monitor.should_stop = [] { return false; };
  return monitor;
}

/// Stores what the jobs' tables bear out, beside what other analyses found before, and returns the jobs' sentences.
std::vector<std::string> store_findings(const std::vector<Job>& jobs, const Subject& subject,
                                        const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / analysis::findings_file;
  Json all = exists(file) ? Json::parse(read_file(file, 1 << 26), nullptr, false) : Json();
  std::vector<std::string> sentences;
  if (const std::optional<std::string> drop = analysis::drop_in_words(subject.run)) sentences.push_back(*drop);
  // What was found about another drop or another final model goes, and so does a damaged file.
  const Json of_run = {{"sentences", sentences}, {"final_step", subject.run.last_checkpoint()}};
  const Json stored = all.is_object() ? all.value("drop", Json::object()) : Json::object();
  if (stored.value("sentences", of_run["sentences"]) != of_run["sentences"])
    remove(folder / analysis::explanation_file);
  if (stored != of_run) all = {{"drop", of_run}};
  for (const Job& job : jobs) {
    if (!job.analysis.findings || !exists(job.table.path())) continue;
    Table rows = read_table(job.table.path());
    std::erase_if(rows, [&](const Json& row) { return row.at("split") != subject.split; });
    if (rows.empty()) continue;
    all[job.name] = job.analysis.findings(subject, rows);
    for (const Json& sentence : all[job.name].at("sentences")) sentences.push_back(sentence);
  }
  if (subject.split == AnalyzeOptions().split) write_json(file, all);
  return sentences;
}

void store_tables(const Analyses& analyses, const analysis::Steps& steps, const Subject& subject, int64_t final_step,
                  const Json& settings, const std::filesystem::path& folder, const Monitor& monitor,
                  AnalyzeSummary& summary) {
  create_folder(folder);
  const FolderLock lock(folder, monitor.on_warning);
  auto jobs = plan_jobs(analyses, subject, final_step, settings, folder);
  work_through(steps, jobs, subject, monitor, summary);
  for (const auto& job : jobs) {
    job.table.join();
    if (std::filesystem::exists(job.table.path())) summary.tables[job.name] = job.table.path();
  }
  if (!summary.interrupted) summary.findings = store_findings(jobs, subject, folder);
}

AnalyzeSummary analyze_recorded(const Run& run, const AnalyzeOptions& options, const Monitor& monitor) {
  if (!options.overrides.empty() || options.split != AnalyzeOptions().split) {
    throw InputError(run.folder(), " is a recorded run, which has no task to change and no split to choose");
  }
  const int64_t final_step = run.last_checkpoint();
  const Subject subject{run, options.split, analysis::recorded_model(run, final_step)};
  AnalyzeSummary summary;
  const auto analyses =
      choose_analyses(subject, analysis::known_for_weights(run.registry()), options.names, summary.left_out);
  const auto steps = analysis::choose_steps(run, options.steps, final_step, monitor.on_warning);
  const Json settings = {{"task", Json::object()}, {"first_step", run.checkpoints().front()}};
  store_tables(analyses, steps, subject, final_step, settings, run.folder() / "analysis", monitor, summary);
  return summary;
}

}  // namespace

AnalyzeSummary analyze(const Run& run, const AnalyzeOptions& options, const Monitor& monitor) {
  const auto follower = with_every_member(monitor);
  if (!run.has_experiment()) return analyze_recorded(run, options, follower);
  const auto experiment = measuring_experiment(run, options.overrides);
  split_size(make_task(experiment)->info(), options.split);  // which refuses one that the task lacks
  const ComputeScope threads(measuring_threads(experiment));
  const int64_t final_step = run.last_checkpoint();
  const Compute compute = measuring_compute(run, experiment, options.overrides, follower.on_warning);
  const Subject subject{run, options.split, analysed_model(run, final_step, compute, options.overrides),
                        options.overrides, options.other};

  AnalyzeSummary summary;
  const auto analyses = choose_analyses(subject, analysis::known(run.registry()), options.names, summary.left_out);
  const auto steps = analysis::choose_steps(run, options.steps, final_step, follower.on_warning);
  if (options.other && std::ranges::none_of(analyses, [](const auto& entry) { return entry.second.uses_other_run; })) {
    throw InputError("a run to compare with was given, but no analysis that compares two, such as connectivity");
  }

  // Tables of other settings must not take the place of the run's own.
  std::filesystem::path folder = run.folder() / "analysis";
  Json settings = settings_of(run.origin() == Origin::recorded ? to_json(run.experiment()) : run.config());
  const Json fingerprint = data_fingerprint(experiment);
  Json changed = settings_of(to_json(experiment));
  if (sets_interventions(options.overrides)) changed["interventions"] = to_json(experiment.train.interventions);
  if (changed != settings_of(to_json(run.experiment()))) {
    settings = changed;
    if (has_data(run.experiment())) {  // one that was imported without a text can have none
      folder /= detail::concat("changed/", std::hex, crc32c(to_text(changed)));
      write_json(folder / "settings.json", settings);
    }
  } else if (const std::string change = data_change(last_fingerprint(run), fingerprint); !change.empty()) {
    folder /= detail::concat("changed/", std::hex, crc32c(to_text(fingerprint)));
    write_json(folder / "settings.json", settings);
    follower.on_warning(detail::concat("the task has changed since the run was trained: ", change,
                                       "; it is measured as it is now, and the tables go to ", folder));
  }
  settings["fingerprint"] = fingerprint;
  if (const Json trained_under = interventions_of(run); !trained_under.empty())
    settings["trained_under"] = trained_under;
  store_tables(analyses, steps, subject, final_step, settings, folder, follower, summary);
  return summary;
}

}  // namespace abrupt

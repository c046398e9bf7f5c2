#include <malloc.h>

#include <numeric>

#include "abrupt/analysis/analyze.hpp"
#include "abrupt/hugging_face/import.hpp"
#include "abrupt/study/explain.hpp"
#include "abrupt/study/forecast.hpp"
#include "abrupt/study/fork.hpp"
#include "abrupt/study/sweep.hpp"
#include "follower.hpp"
#include "study/grid.hpp"

namespace abrupt::python {
namespace {

/// Tunes `malloc` as the command does, since giving each step's tensors back to the system costs up to a third of the
/// time. Afterwards it is left where glibc's own tuning ends.
void keep_freed_memory([[maybe_unused]] bool keeps) {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, keeps ? 1 << 30 : 64 << 20);
  if (!keeps) malloc_trim(0);
#endif
}

/// `config` is an object, or the path of a file.
Experiment experiment_from(const Json& config, const Overrides& overrides) {
  return config.is_string() ? load_experiment(config.get<std::string>(), overrides, registry())
                            : parse_experiment(config, overrides, registry());
}

void train_run(const Json& config, const Overrides& overrides, const Path& out, bool resumes, py::handle progress) {
  (resumes ? train_or_resume : train)(experiment_from(config, overrides), out, Follower(progress).monitor());
}

void resume_run(const Path& run, std::optional<int64_t> steps, py::handle progress) {
  resume(open_run(run), steps, Follower(progress).monitor());
}

void fork_run(const Path& run, int64_t step, const Overrides& overrides, const Path& out, bool resumes,
              py::handle progress) {
  (resumes ? fork_or_resume : abrupt::fork)(open_run(run), step, overrides, out, Follower(progress).monitor());
}

std::vector<int64_t> zoom_run(const Path& run, std::optional<int64_t> every, py::handle progress) {
  return zoom(open_run(run), every, Follower(progress).monitor()).added;
}

void import_run(const Path& source, const Path& out, const std::optional<Path>& config, const Overrides& overrides,
                bool new_head, py::handle progress) {
  import_hugging_face(source, out, {config.value_or(""), overrides, registry(), new_head},
                      Follower(progress).monitor());
}

Json bench_config(const Json& config, const Overrides& overrides, int64_t steps) {
  return bench(experiment_from(config, overrides), steps);
}

std::map<std::string, Path> analyze_run(const Path& run, const std::vector<std::string>& names,
                                        const std::vector<int64_t>& steps, const std::string& split,
                                        const Overrides& overrides, const std::optional<Path>& other,
                                        py::handle progress) {
  Follower follower(progress);
  const AnalyzeOptions options = {names, steps, split, overrides, optional_run(other)};
  return analyze(open_run(run), options, follower.monitor()).tables;
}

Json explain_run(const Path& run, const Path& out, int64_t seeds, std::optional<uint64_t> first_seed,
                 std::optional<int64_t> jobs, const Json& parts, py::handle progress) {
  Follower follower(progress);
  ExplainOptions options = {seeds, first_seed, jobs};
  for (const Json& given : parts) {
    HandedPart& part = options.parts.emplace_back();
    Fields fields(given, detail::concat("parts[", options.parts.size() - 1, "]"));
    fields.read("name", part.name);
    fields.choose("kind", part.kind, {"pattern", "values", "mlp", "embedding"});
    fields.read("layer", part.layer);
    fields.read("changes", part.changes);
    fields.read("placebo", part.placebo);
    fields.finish();
  }
  options.on_stage = [&](const std::string& sentence) {
    const py::gil_scoped_acquire gil;
    progress.attr("begin_stage")(sentence);
  };
  return explain(open_run(run), out, options, follower.monitor());
}

Json forecast_run(const Path& run, std::optional<int64_t> step, const std::optional<Path>& study, bool looks_ahead,
                  const std::vector<std::string>& metrics, py::handle progress) {
  Follower follower(progress);
  return to_json(forecast(open_run(run), {step, study, looks_ahead, metrics, follower.should_stop()}, warn));
}

/// What `parts` has of a sweep's keys takes the place of the file's.
Sweep sweep_from(const std::optional<Path>& file, const Json& parts, const Overrides& overrides) {
  Sweep wanted =
      file ? load_sweep(*file, overrides, registry()) : Sweep{.overrides = overrides, .registry = registry()};
  read_sweep_keys(parts, wanted);
  return wanted;
}

void train_sweep(const std::optional<Path>& file, const Json& parts, const Overrides& overrides, const Path& out,
                 std::optional<int64_t> jobs, std::optional<int64_t> index, int64_t together, bool censor,
                 py::handle progress) {
  Follower follower(progress);
  const auto show = [&](const Progress& now) {
    follower.show(std::reduce(now.running.begin(), now.running.end(), static_cast<double>(now.done)), now.total, {});
  };
  sweep(sweep_from(file, parts, overrides), out, {jobs, index, show, warn, follower.should_stop(), together, censor});
}

}  // namespace

void bind_training(py::module_& module) {
  module.def(
      "load_config",
      [](const Json& config, const Overrides& overrides) { return to_json(experiment_from(config, overrides)); },
      WithoutGil());
  module.def("train", train_run, WithoutGil());
  module.def("resume", resume_run, WithoutGil());
  module.def("fork", fork_run, WithoutGil());
  module.def("zoom", zoom_run, WithoutGil());
  module.def("import_hugging_face", import_run, WithoutGil());
  module.def("bench", bench_config, WithoutGil());
  module.def("analyze", analyze_run, WithoutGil());
  module.def("explain", explain_run, WithoutGil());
  module.def("forecast", forecast_run, WithoutGil());
  module.def("sweep", train_sweep, WithoutGil());
  module.def(
      "serve_sweep_workers", [](const std::vector<std::string>& command) { serve_sweep_workers(registry(), command); },
      WithoutGil());
  module.def("keep_freed_memory", keep_freed_memory);
}

}  // namespace abrupt::python

#include "study/cell_runs.hpp"

#include <cstdlib>
#include <mutex>
#include <thread>

#include "abrupt/study/fork.hpp"
#include "config/fingerprint.hpp"
#include "config/parts.hpp"
#include "core/device.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/machine.hpp"
#include "run/same_data.hpp"
#include "run/summary.hpp"
#include "study/censor.hpp"
#include "study/fork_plan.hpp"
#include "study/learned_stop.hpp"
#include "study/trial_status.hpp"
#include "train/memory.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

/// A path need not be UTF-8, as JSON's strings must.
Json path_to_json(const fs::path& path) { return std::vector<uint8_t>(path.native().begin(), path.native().end()); }

fs::path path_from(const Json& json) {
  const auto bytes = json.get<std::vector<uint8_t>>();
  return std::string(bytes.begin(), bytes.end());
}

Json cell_facts(const Experiment& experiment, c10::Device device, uint64_t seed) {
  return {{"seed", seed},
          {"threads", experiment.threads.value_or(1)},
          {"device", device.str()},
          {"tf32", experiment.tf32 && device.is_cuda()},
          {"gpus", device.is_cuda() ? cuda_devices() : 0},
          {"names_gpu", experiment.device.starts_with("cuda:")}};
}

/// A cell's runs, as a request describes them.
class CellRuns {
 public:
  CellRuns(const Json& request, const Registry& registry)
      : request_(request),
        registry_(registry),
        cell_{request.at("case"), request.at("values"), request.at("seeds")},
        study_(path_from(request.at("study"))) {}

  Json check() const {
    if (!request_.contains("parent")) return check_runs();
    return run_folder::holds_run(parent_folder()) ? check_forks() : check_orphans();
  }

  TrialStatus train(uint64_t seed, const Monitor& monitor) const {
    Censor censor(study_, run_name(cell_, seed), registry_);
    LearnedStop learned(study_, run_name(cell_, seed));
    const Monitor censoring = request_.value("censor", false) ? censor.around(monitor) : monitor;
    const RunStatus status =
        trained(seed, request_.value("stop_when_learned", false) ? learned.around(censoring) : censoring).status();
    if (learned.record(status)) return TrialStatus::learned;
    return censor.record(status) ? TrialStatus::censored : static_cast<TrialStatus>(status);
  }

 private:
  Run trained(uint64_t seed, const Monitor& monitor) const {
    if (!request_.contains("parent")) {
      Experiment seeded = experiment();
      seeded.seed = seed;
      return train_or_resume(seeded, folder(seed), monitor);
    }
    if (const std::optional<Run> run = orphan(seed)) return resume(*run, std::nullopt, monitor);
    return fork_or_resume(parent(), step(), overrides(seed), folder(seed), monitor);
  }

  fs::path folder(uint64_t seed) const { return study_ / run_name(cell_, seed); }
  std::vector<uint64_t> seeds_or(uint64_t own) const { return cell_.seeds.empty() ? std::vector{own} : cell_.seeds; }

  /// A damaged run fails on its own when its turn comes, and does not stop the others.
  bool holds_readable_run(uint64_t seed) const {
    try {
      Run(folder(seed)).config();
      read_record(folder(seed));
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  Experiment experiment() const {
    Experiment parsed = parse_raw_config(RawConfig::from_state(request_.at("config")), registry_);
    parsed.threads = parsed.threads.value_or(1);
    // What "auto" chooses depends on the machine and the release, so a cell keeps the precision of its stored runs.
    for (const uint64_t seed : seeds_or(parsed.seed)) {
      if (parsed.precision) break;
      if (holds_readable_run(seed)) parsed.precision = Run(folder(seed), registry_).experiment().precision;
    }
    return parsed;
  }

  /// Keeps runs of a task's old and new data out of one cell.
  void require_data_of(uint64_t seed, const Json& fingerprint) const {
    const std::string change = data_change(last_fingerprint(Run(folder(seed))), fingerprint);
    if (change.empty()) return;
    throw InputError("the task has changed since ", folder(seed), " was trained: ", change,
                     "; restore the task, or sweep into a new folder");
  }

  Json check_runs() const {
    Experiment wanted = experiment();
    const c10::Device device = find_device(wanted.device);
    wanted = resolved(wanted, device);
    check_memory(wanted, device);
    fixed_sample(*make_task(wanted), 0, "held_out", 1);  // a text must be there
    if (cell_.seeds.size() > 1 && wanted.init_seed && wanted.data_seed) {
      throw InputError("init_seed and data_seed are both set, so every seed would give the same run");
    }

    const uint64_t own_seed = wanted.seed;
    Json config = to_json(wanted);
    std::vector<fs::path> earlier_runs;
    const Json fingerprint = data_fingerprint(wanted);
    for (const uint64_t seed : seeds_or(own_seed)) {
      config["seed"] = wanted.seed = seed;
      if (!holds_readable_run(seed)) continue;
      if (Run(folder(seed)).config() != config) {
        const Experiment stored = parse_stored(read_record(folder(seed)).segments.front().config, registry_);
        const std::string difference = first_difference(stored, "there", wanted, "here");
        if (!difference.empty()) throw InputError(folder(seed), " holds a run of another config: ", difference);
      }
      require_data_of(seed, fingerprint);
      earlier_runs.push_back(folder(seed));
    }
    check_start_from(wanted, earlier_runs);
    return cell_facts(wanted, device, own_seed);
  }

  fs::path parent_folder() const { return path_from(request_.at("parent")); }
  Run parent() const { return Run(parent_folder(), registry_); }
  int64_t step() const { return request_.at("step"); }

  Overrides overrides(std::optional<uint64_t> data_seed) const {
    auto all = request_.at("overrides").get<Overrides>();
    if (data_seed) all.push_back(detail::concat("data_seed=", *data_seed));
    return all;
  }

  std::optional<Run> orphan(uint64_t seed) const {
    return find_orphaned_fork(parent_folder(), step(), overrides(seed), folder(seed), registry_);
  }

  Json check_forks() const {
    const auto [history, device] = plan_fork(parent(), step(), overrides({}));
    const Experiment& wanted = history.back().experiment;
    const uint64_t own_seed = wanted.data_seed.value_or(wanted.seed);
    const Json fingerprint = data_fingerprint(wanted);
    for (const uint64_t seed : seeds_or(own_seed)) {
      if (!holds_readable_run(seed)) continue;
      require_same_fork(Run(folder(seed), registry_), step(), plan_fork(parent(), step(), overrides(seed)).history);
      require_data_of(seed, fingerprint);
    }
    return cell_facts(wanted, device, own_seed);
  }

  /// Without their parent, forks can go on but not start.
  Json check_orphans() const {
    const std::vector<uint64_t> seeds = seeds_or(request_.at("data_seed"));
    for (const uint64_t seed : seeds) {
      if (!orphan(seed))
        throw InputError("there is no run folder ", parent_folder(), " to fork ", folder(seed), " from");
    }
    const Run run(folder(seeds.front()), registry_);
    return cell_facts(run.experiment(), recorded_device(run, {}), seeds.front());
  }

  const Json& request_;
  const Registry& registry_;
  Cell cell_;
  fs::path study_;
};

/// Trains each run on a thread of its own. On a GPU each has a stream too, so that their small kernels overlap.
Json train_together(const Json& requests, const Registry& registry, const Monitor& monitor) {
  std::mutex monitor_mutex;
  const auto one_at_a_time = [&]<class News>(const std::function<void(const News&)>& tell) {
    return [&](const News& news) {
      const std::lock_guard lock(monitor_mutex);
      if (tell) tell(news);
    };
  };
  const Monitor shared = {.on_progress = one_at_a_time(monitor.on_progress),
                          .on_warning = one_at_a_time(monitor.on_warning),
                          .should_stop = monitor.should_stop};

  const ComputeScope outermost(1);  // the runs' own scopes end in any order
  std::vector<Json> answers(requests.size());
  const auto train = [&](size_t run) {
    try {
      take_own_stream(find_device(requests[run].at("device")));
      answers[run] = CellRuns(requests[run], registry).train(requests[run].at("train"), shared);
    } catch (const std::exception&) {
      answers[run] = {{"error", message_of(std::current_exception())}};
    }
  };
  std::vector<std::jthread> threads(requests.size());
  for (size_t run = 0; run < threads.size(); ++run) threads[run] = std::jthread(train, run);
  threads.clear();
  return answers;
}

}  // namespace

Json check_request(const Grid& grid, const Cell& cell, const fs::path& study) {
  Json request = {
      {"case", cell.case_name}, {"values", cell.values}, {"seeds", cell.seeds}, {"study", path_to_json(study)}};
  if (const auto& fork_point = grid.fork_point()) {
    Overrides overrides = fork_point->overrides;
    std::ranges::copy(grid.changes(cell), std::back_inserter(overrides));
    const Json& config = fork_point->config;
    request.update({{"parent", path_to_json(fork_point->parent)},
                    {"step", fork_point->step},
                    {"overrides", overrides},
                    {"data_seed", config.at(config.at("data_seed").is_null() ? "seed" : "data_seed")}});
    return request;
  }
  RawConfig raw = grid.base();
  raw.set(grid.changes(cell));
  request["config"] = raw.state();
  return request;
}

Json train_request(const Grid& grid, const Cell& cell, uint64_t seed, const fs::path& study, const std::string& device,
                   const std::optional<std::string>& gpu, const SweepOptions& options) {
  Json request = check_request(grid, cell, study);
  request.update({{"train", seed},
                  {"device", device},
                  {"censor", options.censor},
                  {"stop_when_learned", options.stop_when_learned}});
  if (gpu) request["gpu"] = *gpu;
  return request;
}

Json together_request(const std::vector<Json>& train_requests) { return {{"together", train_requests}}; }

Json answer_request(const Json& request, const Registry& registry, const Monitor& monitor) {
  const Json& first = request.contains("together") ? request["together"].front() : request;
  if (first.contains("gpu")) setenv("CUDA_VISIBLE_DEVICES", first["gpu"].get<std::string>().c_str(), 1);
  if (request.contains("together")) return train_together(request["together"], registry, monitor);
  const CellRuns runs(request, registry);
  return request.contains("train") ? Json(runs.train(request["train"], monitor)) : runs.check();
}

std::string message_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace abrupt

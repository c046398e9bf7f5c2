#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"
#include "abrupt/core/monitor.hpp"
#include "abrupt/study/study.hpp"

namespace abrupt {

/// Runs to train: each case, at each point of its grid, with each seed. Paths are relative to the current folder.
struct Sweep {
  Json base = Json::object();     ///< a config, or {"run", "step"} for forks
  Json grid = Json::object();     ///< a list of values for each `path.to.key`
  Json cases = Json::object();    ///< changes to the base for each name, and under `grid` a grid of its own
  std::vector<uint64_t> seeds{};  ///< the base's if empty. For forks, seeds of the data
  Overrides overrides{};          ///< of the base
  Registry registry{};
  /// The value of the watched curve past which a run has learned. By default half-way down the study's main drops.
  std::optional<double> level{};
};

/// A file that holds a config gives a sweep of that base alone, for the caller to give seeds.
Sweep load_sweep(const std::filesystem::path& file, const Overrides& overrides = {}, const Registry& registry = {});

struct SweepOptions {
  /// How many runs to train at once. If empty: one a GPU, else as many as the cores hold; under `mpirun`, one a rank.
  std::optional<int64_t> jobs{};
  std::optional<int64_t> index{};  ///< trains this run alone
  std::function<void(const Progress&)> on_progress{};
  Warn on_warning{};
  std::function<bool()> should_stop{};  ///< asked many times a second; true saves every run and returns
  /// How many runs each job trains together. Each has a thread and a CUDA stream, which keeps a GPU busy.
  int64_t together = 1;
  /// Whether to stop a run once the forecast from its cell's ended runs puts its drop beyond its last step.
  bool censor = false;
  /// Whether to stop a run once three rows in a row are past the sweep's `level`, which must then be set.
  bool stop_when_learned = false;
};

/// Sweeps work in child processes, so that a run that crashes takes no other with it. Call this at the start of `main`,
/// with the registry of your sweeps, and each worker is a fresh start of your program, in which this call does the work
/// and exits. `command` starts such a process; by default it is this one's own. `cli` does the same by itself.
///
/// Without it workers are forked. Those cannot use a GPU once the program has, nor on a machine with a GPU run autograd
/// once the program has.
void serve_sweep_workers(const Registry& registry = {}, const std::vector<std::string>& command = {});

/// Checks every run, and that `folder` holds no other config under its name. Writes nothing. A row a run, with its
/// `index`, the name of its folder (`run`), its `cell`, `case`, `values`, `seed` and `status`.
Table plan_sweep(const Sweep& sweep, const std::filesystem::path& folder, const Warn& warn = {});

/// Checks as `plan_sweep` does, trains the runs that have not ended, and writes the study's tables. Any number of
/// processes may share a folder. One that leaves the tables to another (an MPI rank but the first, or an `index` while
/// other runs are left) returns no summary, and only the rows of the runs that it was given.
Study sweep(const Sweep& sweep, const std::filesystem::path& folder, const SweepOptions& options = {});

}  // namespace abrupt

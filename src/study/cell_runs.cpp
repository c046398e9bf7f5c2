#include "study/cell_runs.hpp"

#include "abrupt/study/fork.hpp"
#include "core/device.hpp"
#include "experiment/parts.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/record.hpp"
#include "study/fork_plan.hpp"
#include "train/memory.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

Experiment experiment_of(const Grid& grid, const Cell& cell, const Registry& registry) {
  RawConfig raw = grid.base();
  raw.set(grid.changes(cell));
  Experiment experiment = parse_raw_config(raw, registry);
  experiment.threads = experiment.threads.value_or(1);
  return experiment;
}

Overrides fork_overrides(const Origin& origin, const Overrides& changes, std::optional<uint64_t> data_seed) {
  Overrides all = origin.overrides;
  all.insert(all.end(), changes.begin(), changes.end());
  if (data_seed) all.push_back(detail::concat("data_seed=", *data_seed));
  return all;
}

Json facts_of(const Experiment& experiment, c10::Device device, uint64_t seed) {
  return {{"seed", seed},
          {"threads", experiment.threads.value_or(1)},
          {"gpus", device.is_cuda() ? cuda_devices() : 0},
          {"names_gpu", experiment.device.starts_with("cuda:")}};
}

Json check_forks(const Origin& origin, const Overrides& changes, const Cell& cell, const fs::path& study) {
  const auto plan = [&](std::optional<uint64_t> seed) {
    return plan_fork(origin.parent, origin.step, fork_overrides(origin, changes, seed));
  };
  const auto [history, device] = plan({});
  const Experiment& experiment = history.back().experiment;
  const uint64_t own_seed = experiment.data_seed.value_or(experiment.seed);
  for (const uint64_t seed : cell.seeds.empty() ? std::vector{own_seed} : cell.seeds) {
    const fs::path folder = study / run_name(cell, seed);
    if (!run_folder::holds_run(folder)) continue;
    require_same_fork(Run(folder, experiment.registry), origin.step, plan(seed).history);
  }
  return facts_of(experiment, device, own_seed);
}

}  // namespace

Json check_cell(const Grid& grid, const Cell& cell, const Registry& registry, const fs::path& study) {
  if (const auto& origin = grid.origin()) return check_forks(*origin, grid.changes(cell), cell, study);
  Experiment experiment = experiment_of(grid, cell, registry);
  const c10::Device device = find_device(experiment.device);
  experiment = resolved(experiment, device);
  check_memory(experiment, device);
  fixed_sample(*make_task(experiment), 0, "held_out", 1);  // a text must be there
  check_start_from(experiment);
  if (cell.seeds.size() > 1 && experiment.init_seed && experiment.data_seed) {
    throw InputError("init_seed and data_seed are both set, so every seed would give the same run");
  }
  const uint64_t own_seed = experiment.seed;
  Json config = to_json(experiment);
  for (const uint64_t seed : cell.seeds.empty() ? std::vector{own_seed} : cell.seeds) {
    const fs::path folder = study / run_name(cell, seed);
    config["seed"] = experiment.seed = seed;
    if (!run_folder::holds_run(folder) || Run(folder).config() == config) continue;
    const Experiment stored = parse_experiment(Run(folder).record().at("stretches").at(0).at("config"), {}, registry);
    const std::string difference = first_difference(stored, "there", experiment, "here");
    if (!difference.empty()) throw InputError(folder, " holds a run of another config: ", difference);
  }
  return facts_of(experiment, device, own_seed);
}

Run train_trial(const Grid& grid, const Cell& cell, uint64_t seed, const Registry& registry, const fs::path& folder,
                const Monitor& monitor) {
  if (const auto& origin = grid.origin()) {
    return fork_or_resume(origin->parent, origin->step, fork_overrides(*origin, grid.changes(cell), seed), folder,
                          monitor);
  }
  Experiment experiment = experiment_of(grid, cell, registry);
  experiment.seed = seed;
  return train_or_resume(experiment, folder, monitor);
}

}  // namespace abrupt

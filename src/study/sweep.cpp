#include "abrupt/study/sweep.hpp"

#include "core/device.hpp"
#include "core/names.hpp"
#include "study/cell_runs.hpp"
#include "study/grid.hpp"
#include "study/placement.hpp"
#include "study/rows.hpp"
#include "study/worker_pool.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr int64_t most_jobs = 1024;

struct Plan {
  std::vector<Cell> cells;             ///< each with its seeds
  std::vector<std::string> devices{};  ///< of each cell
  Resources resources{};
};

/// Empty if it was stopped. A worker does the checking, since even counting the GPUs would spoil them for a forked one.
std::optional<Plan> check(const Grid& grid, const Registry& registry, const fs::path& folder,
                          const SweepOptions& options) {
  study_folder::require_usable(folder);
  Plan plan = {grid.cells()};
  Worker checker(registry);
  for (size_t i = 0; i < plan.cells.size(); ++i) {
    Cell& cell = plan.cells[i];
    const auto in_cell = [&](const auto& work) {
      return cell.name().empty() ? work() : naming("in the cell " + cell.name(), work);
    };
    in_cell([&] { checker.ask(check_request(grid, cell, folder)); });
    std::optional<Json> facts;
    while (!facts) {
      if (options.should_stop && options.should_stop()) return std::nullopt;
      Worker::wait_for({&checker});
      facts = in_cell([&] { return checker.answer(options.on_warning); });
    }
    if (cell.seeds.empty()) cell.seeds.push_back(facts->at("seed"));
    if (options.together > 1 && facts->at("tf32").get<bool>()) {
      throw InputError(
          "tf32 is a setting of the whole process, so runs that use it cannot train together; "
          "leave out together, or use bf16");
    }
    plan.devices.push_back(facts->at("device"));
    plan.resources.threads = std::max<int64_t>(plan.resources.threads, facts->at("threads"));
    plan.resources.gpus = std::max<int64_t>(plan.resources.gpus, facts->at("gpus"));
    plan.resources.names_gpu |= facts->at("names_gpu").get<bool>();
  }
  return plan;
}

void check_options(const SweepOptions& options, int64_t runs) {
  if (options.jobs && (*options.jobs < 1 || *options.jobs > most_jobs)) {
    throw InputError("jobs is ", *options.jobs, ", but must be from 1 to ", most_jobs);
  }
  if (options.together < 1 || options.together > most_jobs) {
    throw InputError("together is ", options.together, ", but must be from 1 to ", most_jobs);
  }
  if (options.index && (*options.index < 0 || *options.index >= runs)) {
    throw InputError("index is ", *options.index, ", but the sweep's ", runs, " runs count from 0");
  }
}

}  // namespace

Table plan_sweep(const Sweep& sweep, const fs::path& folder, const Warn& warn) {
  const std::optional<Plan> plan = check(Grid(sweep, warn, folder), sweep.registry, folder, {.on_warning = warn});
  Table rows;
  if (!plan) return rows;
  for (const Trial& trial : trials_of(plan->cells)) {
    rows.emplace_back(describe(trial, plan->cells[trial.cell]))["status"] = study_folder::status_of(folder, trial.name);
  }
  return rows;
}

Study sweep(const Sweep& sweep, const fs::path& folder, const SweepOptions& options) {
  if (options.stop_when_learned && !sweep.level)
    throw InputError("to stop runs that have learned, a sweep needs a level");
  const Grid grid(sweep, options.on_warning, folder);
  check_options(options, static_cast<int64_t>(grid.cells().size() * std::max<size_t>(sweep.seeds.size(), 1)));
  const std::optional<Plan> plan = check(grid, sweep.registry, folder, options);
  if (!plan) return {folder};
  const std::vector<Cell>& cells = plan->cells;
  const std::vector<Trial> all = trials_of(cells);
  const std::vector<Trial> given = options.index ? std::vector{all[*options.index]} : all;
  study_folder::write_cells(folder, cells, sweep.level);

  const Rank rank = this_rank();
  const int64_t jobs = options.jobs.value_or(default_jobs(plan->resources, rank, available_cores()));
  const auto request = [&](const Trial& trial, int64_t job) {
    return train_request(grid, cells[trial.cell], trial.seed, folder, plan->devices[trial.cell],
                         gpu_of_job(job, jobs, plan->resources, rank, std::getenv("CUDA_VISIBLE_DEVICES")), options);
  };
  const bool is_first = rank.global == 0 || options.index;
  const std::vector<const Trial*> trained =
      WorkerPool(folder, given, jobs, is_first, request, sweep.registry, options).work();

  const auto is_left = [&](const Trial& trial) {
    const TrialStatus status = study_folder::status_of(folder, trial.name);
    return !is_settled(status) && status != TrialStatus::crashed;
  };
  if (is_first && !(options.index && std::any_of(all.rbegin(), all.rend(), is_left))) {
    Study study = read_study(folder);
    write_tables(study);
    return study;
  }
  Study part = {folder};
  for (const Trial* trial : options.index ? std::vector{given.data()} : trained) {
    part.runs.push_back(read_row(folder, *trial, cells[trial->cell]));
  }
  return part;
}

}  // namespace abrupt

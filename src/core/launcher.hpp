#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace abrupt {

/// This process's place among those that were started together, by Slurm's `srun` or by an `mpirun`: Open MPI's,
/// MPICH's or Intel's.
struct Rank {
  int64_t global = 0;
  int64_t local = 0;  ///< among those on this machine
  bool is_alone = true;
  bool is_slurm_task = false;
};

/// As the launcher tells it, so without MPI's library.
inline Rank this_rank() {
  const auto number = [](const char* variable) -> std::optional<int64_t> {
    const char* text = std::getenv(variable);
    if (text == nullptr) return std::nullopt;
    return std::clamp<int64_t>(std::strtoll(text, nullptr, 10), 0, INT32_MAX);
  };
  const auto told_by = [&](const char* global, const char* local, const char* count) -> Rank {
    return {number(global).value_or(0), number(local).value_or(0), number(count).value_or(1) < 2};
  };
  // An mpirun in a Slurm job passes on Slurm's variables, which then describe its own helpers.
  if (number("OMPI_COMM_WORLD_SIZE")) {
    return told_by("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE");
  }
  if (number("MPI_LOCALRANKID") || !number("SLURM_STEP_NUM_TASKS")) {
    return told_by("PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE");
  }
  // Not SLURM_NTASKS, which a batch script has too.
  Rank task = told_by("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS");
  task.is_slurm_task = true;
  return task;
}

/// For the end of an error about a folder that is taken: what to do if a launcher started copies of this program.
inline const char* advice_for_launched_copies() {
  const char* torchrun_ranks = std::getenv("TORCHELASTIC_RUN_ID") != nullptr ? std::getenv("WORLD_SIZE") : nullptr;
  if (this_rank().is_alone && (torchrun_ranks == nullptr || std::string_view(torchrun_ranks) == "1")) return "";
  return ". torchrun, srun or mpirun started several copies of this program, and each that is not joined to the others "
         "needs its own folder. To share one run, start the abrupt command with mpirun or srun --mpi=pmix";
}

}  // namespace abrupt

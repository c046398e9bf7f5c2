#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/launcher.hpp"

namespace abrupt {

/// What a sweep's runs ask of the machine.
struct Resources {
  int64_t threads = 1;     ///< the most of any run
  int64_t gpus = 0;        ///< how many there are, if any run uses one
  bool names_gpu = false;  ///< whether any run asks for one by its number
};

/// How many runs to train at once on `cores` cores, unless the user says.
int64_t default_jobs(const Resources& resources, const Rank& rank, int64_t cores);

/// CUDA_VISIBLE_DEVICES for the worker of a job, from `visible`, this process's own; empty if that will do. A worker
/// sees only its own GPU, so a run's config is the same wherever it trains, and any worker can go on with it.
std::optional<std::string> gpu_of_job(int64_t job, int64_t jobs, const Resources& resources, const Rank& rank,
                                      const char* visible);

}  // namespace abrupt

#include "study/placement.hpp"

#include <algorithm>
#include <sstream>

namespace abrupt {

int64_t default_jobs(const Resources& resources, const Rank& rank, int64_t cores) {
  if (!rank.is_alone) return 1;
  if (resources.gpus > 0) return resources.names_gpu ? 1 : resources.gpus;
  return std::max<int64_t>(cores / resources.threads, 1);
}

std::optional<std::string> gpu_of_job(int64_t job, int64_t jobs, const Resources& resources, const Rank& rank,
                                      const char* visible) {
  if (resources.gpus < 2 || resources.names_gpu) return std::nullopt;
  const int64_t gpu = (rank.local * jobs + job) % resources.gpus;
  if (visible == nullptr) return std::to_string(gpu);
  std::istringstream list(visible);
  std::string name;
  for (int64_t i = 0; i <= gpu; ++i) std::getline(list, name, ',');
  return name;
}

}  // namespace abrupt

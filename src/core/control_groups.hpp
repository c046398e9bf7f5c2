#pragma once

#include <filesystem>
#include <limits>

namespace abrupt {

/// What a container, Slurm or systemd lets a process use.
struct Limits {
  double memory_bytes = std::numeric_limits<double>::infinity();
  double cores = std::numeric_limits<double>::infinity();  ///< its share of the processors' time
};

/// The tightest limits of this process's control groups and their parents, in cgroup v1 or v2. /proc and /sys are
/// looked for under `root`.
Limits control_group_limits(const std::filesystem::path& root = "/");

}  // namespace abrupt

#include "core/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <string>

namespace abrupt {
namespace fs = std::filesystem;
namespace {

/// No limit is written as "max" or −1, or the file is missing. Each leaves a number here that is not positive.
void tighten(Limits& limits, const fs::path& group) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    double bytes = 0;
    std::ifstream(group / file) >> bytes;
    if (bytes > 0) limits.memory_bytes = std::min(limits.memory_bytes, bytes);
  }
  double quota = 0, period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, quota / period);
}

}  // namespace

Limits control_group_limits(const fs::path& root) {
  Limits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // A line is NUMBER:CONTROLLERS:PATH. Version 1 mounts a tree under each list of controllers; version 2 has no list.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    tighten(limits, group);  // where a container sees its own group, whatever the path says
    for (const fs::path& name : fs::path(path).relative_path()) tighten(limits, group /= name);
  }
  return limits;
}

}  // namespace abrupt

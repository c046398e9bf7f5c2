#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "core/control_groups.hpp"
#include "core/ranks.hpp"
#include "io/files.hpp"
#include "support/scratch.hpp"

namespace abrupt {
namespace {

using Texts = std::map<std::string, std::string>;

Limits limits_under(const std::string& memberships, const Texts& files) {
  const test::Scratch root;
  write_file(root / "proc/self/cgroup", memberships);
  for (const auto& [path, text] : files) write_file(root / ("sys/fs/cgroup/" + path), text);
  return control_group_limits(root / "");
}

TEST(ControlGroups, TheTightestOfAGroupAndItsParentsHolds) {
  const Limits limits = limits_under("0::/slurm/job_7/step_0\n", {{"slurm/memory.max", "9000\n"},
                                                                  {"slurm/job_7/memory.max", "4000\n"},
                                                                  {"slurm/job_7/cpu.max", "max 100000\n"},
                                                                  {"slurm/job_7/step_0/memory.max", "max\n"},
                                                                  {"slurm/job_7/step_0/cpu.max", "250000 100000\n"},
                                                                  {"slurm/job_8/memory.max", "1000\n"}});
  EXPECT_EQ(limits.memory_bytes, 4000);
  EXPECT_EQ(limits.cores, 2.5);
}

TEST(ControlGroups, Version1IsRead) {
  const Limits limits = limits_under("5:cpu,cpuacct:/jobs/7\n3:memory:/uid_1/job_7\n1:name=systemd:/\n",
                                     {{"memory/memory.limit_in_bytes", "9223372036854771712\n"},
                                      {"memory/uid_1/job_7/memory.limit_in_bytes", "4000\n"},
                                      {"cpu,cpuacct/jobs/cpu.cfs_quota_us", "300000\n"},
                                      {"cpu,cpuacct/jobs/cpu.cfs_period_us", "100000\n"},
                                      {"cpu,cpuacct/jobs/7/cpu.cfs_quota_us", "-1\n"},
                                      {"cpu,cpuacct/jobs/7/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.memory_bytes, 4000);
  EXPECT_EQ(limits.cores, 3);
}

TEST(ControlGroups, AContainerFindsItsOwnAtTheRoot) {
  const Limits limits = limits_under("3:memory:/docker/abc\n", {{"memory/memory.limit_in_bytes", "4000\n"}});
  EXPECT_EQ(limits.memory_bytes, 4000);
  EXPECT_TRUE(std::isinf(limits.cores));
}

/// Global rank, local rank, and whether it is alone.
std::tuple<int64_t, int64_t, bool> rank_under(const Texts& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  const Rank rank = this_rank();
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return {rank.global, rank.local, rank.is_alone};
}

TEST(Launchers, SrunsTasksAreRanksButABatchScriptIsAlone) {
  Texts slurm = {{"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "5"}, {"SLURM_LOCALID", "1"}};
  EXPECT_EQ(rank_under(slurm), std::tuple(0, 0, true));
  slurm["SLURM_STEP_NUM_TASKS"] = "8";
  EXPECT_EQ(rank_under(slurm), std::tuple(5, 1, false));
  slurm.insert({{"PMI_RANK", "5"}, {"PMI_SIZE", "8"}});  // --mpi=pmi2
  EXPECT_EQ(rank_under(slurm), std::tuple(5, 1, false));
  slurm.insert({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "0"}, {"OMPI_COMM_WORLD_SIZE", "3"}});
  EXPECT_EQ(rank_under(slurm), std::tuple(2, 0, false));
}

TEST(Launchers, RanksShareOutOnlyTheCardsThatTheyAllSee) {
  const size_t both = view_of({"card a", "card b"});
  const std::vector views = {both, view_of({"card c"}), both, view_of({"card d"})};  // c and d by --gpus-per-task=1
  const std::vector<std::pair<int64_t, int64_t>> expected = {{0, 2}, {0, 1}, {1, 2}, {0, 1}};
  for (int64_t rank = 0; rank < 4; ++rank) {
    const GpuShare share = share_gpus(views, rank);
    EXPECT_EQ(std::pair(share.index, share.ranks), expected[rank]);
  }
}

}  // namespace
}  // namespace abrupt

#pragma once

#include <string>
#include <vector>

#include "abrupt/run/run.hpp"
#include "abrupt/study/sweep.hpp"
#include "config/raw_config.hpp"
#include "study/cell.hpp"

namespace abrupt {

constexpr size_t most_cells = 10'000, most_runs = 100'000;

/// The seeds of a text such as "0-4,7". `name` says where it stood.
std::vector<uint64_t> parse_seeds(const std::string& name, const std::string& text);

/// Each key of a sweep file that `object` has replaces what the sweep had. Paths are left as they are.
void read_sweep_keys(const Json& object, Sweep& sweep);

struct ForkPoint {
  std::filesystem::path parent;
  Json config;  ///< the parent's, or if that is gone, that of one of its forks
  int64_t step;
  Overrides overrides;  ///< the sweep's
};

/// A sweep, spelt out. Making one reads the base and refuses a grid of the wrong shape or size, but checks no config.
class Grid {
 public:
  explicit Grid(const Sweep& sweep, const Warn& warn = {}, const std::filesystem::path& study = {});

  /// Their seeds are the sweep's, so there may be none.
  const std::vector<Cell>& cells() const { return cells_; }
  /// Where the runs start, if they are forks.
  const std::optional<ForkPoint>& fork_point() const { return fork_point_; }
  /// With the sweep's overrides. For forks, the parent's config.
  const RawConfig& base() const { return base_; }
  /// What makes the cell of the base.
  Overrides changes(const Cell& cell) const;

 private:
  Json grid_of(const std::string& case_name, const Sweep& sweep) const;
  void add_cells(const std::string& case_name, const Json& grid, const std::vector<uint64_t>& seeds);

  std::optional<ForkPoint> fork_point_;
  RawConfig base_;
  std::map<std::string, Json> cases_;  ///< a value for each `path.to.key`
  std::vector<Cell> cells_;
  size_t bytes_ = 0;  ///< of the cells' values
};

}  // namespace abrupt

#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "logs/keys.hpp"
#include "logs/overview.hpp"
#include "logs/rows.hpp"
#include "logs/series.hpp"
#include "logs/sources.hpp"

namespace abrupt::logs {

enum class Wanted { one_metric, overview };

/// Sorts rows into runs and curves in one pass. Only the key that fits the metric best so far is kept whole.
class Collector {
 public:
  Collector(LogOptions options, Wanted wanted, Warn warn);

  void add(const Source& source, const Row& row);
  /// The source's run went back to this step.
  void restart(const Source& source, int64_t step);
  /// The runs that have the metric, in the order in which they came. `subject` names the logs in messages.
  std::vector<Overview> finish(const std::string& subject);

 private:
  struct Key {
    std::string_view name;
    Role role;
    bool has_number = false;
    bool is_kept = false;
    std::string fault{};  ///< the first, which matters only if this turns out to be the metric
  };
  struct Track {
    Series series;
    const Key* step_key = nullptr;
  };
  struct Tracks {
    std::string name;
    std::map<const Key*, Track> by_key{};
  };

  void look_up_keys(const Row& row);
  void consider(Key& key);
  const Key* step_key_of(const Row& row) const;
  Tracks& tracks_of(const Source& source, const Row& row);
  /// Returns what is wrong with the entry, if anything.
  std::string add_point(const Row& row, size_t index, Track& track);
  void check_choice(const std::string& subject) const;
  Overview finish_run(Tracks& tracks, const std::string& subject);

  LogOptions options_;
  Wanted wanted_;
  Warn warn_;
  std::map<std::string, Key, std::less<>> keys_;
  std::vector<Key*> row_keys_;  ///< of each entry of the current row
  std::vector<Key*> metrics_;   ///< the keys that have had a number, in the order in which they came
  Key* metric_ = nullptr;
  std::deque<Tracks> runs_;
  std::map<std::string, Tracks*> runs_by_name_;
  std::string run_name_;
  int64_t points_ = 0;
};

}  // namespace abrupt::logs

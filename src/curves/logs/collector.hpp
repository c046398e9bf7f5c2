#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "curves/logs/overview.hpp"
#include "curves/logs/sources.hpp"
#include "curves/logs/track.hpp"

namespace abrupt::logs {

enum class Wanted { one_metric, overview };

/// Sorts rows into runs and curves in one pass. Only the keys that may turn out to be the metric are kept whole.
class Collector {
 public:
  Collector(LogOptions options, Wanted wanted, Warn warn);

  void add(const Source& source, const Row& row);
  /// The source's run went back to this step.
  void restart(const Source& source, int64_t step);
  /// The runs that have the metric, in the order in which they came. `subject` names the logs in messages, and
  /// `advice` ends a refusal that another reading of the lines may mend.
  std::vector<Overview> finish(const std::string& subject, const std::string& advice);

 private:
  struct Tracks {
    std::string name;
    std::map<const Key*, Track> by_key{};
  };

  void look_up_keys(const Row& row);
  Key* key_for(std::string_view name, std::string_view kind);
  void consider(Key& key, double value);
  void lead_with(const Key& leader);
  Tracks& tracks_of(const Source& source, const Row& row);
  const Key& choose_metric(const std::string& subject, const std::string& advice) const;
  std::vector<Overview> finish_run(Tracks& tracks, const Key& metric, const std::string& name,
                                   const std::string& advice);
  void add_others(Tracks& tracks, const Key& metric, Meaning meaning, std::vector<Overview>& overviews);

  LogOptions options_;
  Wanted wanted_;
  Warn warn_;
  std::deque<Key> keys_;
  std::map<std::string, Key*, std::less<>> keys_by_name_;  ///< a printed metric's name comes after its kind of line
  std::vector<Key*> row_keys_;                             ///< of each entry of the current row
  std::vector<Key*> metrics_;  ///< the keys that have had a number, in the order in which they came
  const Key* leader_ = nullptr;
  size_t shown_ = 0;
  std::deque<Tracks> runs_;
  std::map<std::string, Tracks*> runs_by_name_;
  Tracks* last_run_ = nullptr;
  std::string run_name_, key_name_;
};

}  // namespace abrupt::logs

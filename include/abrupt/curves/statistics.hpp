#pragma once

#include <optional>
#include <vector>

namespace abrupt {

/// How long one run waited for its drop, or to learn.
struct Wait {
  double time = 0;
  bool censored = false;  ///< it had not dropped by `time`, when it was last seen
};

/// The share of runs that have not dropped, from `time` on, with its 95% interval.
struct SurvivalStep {
  double time = 0;
  double share = 1;
  double low = 1;
  double high = 1;
};

struct Survival {
  std::vector<SurvivalStep> steps;  ///< one for each time of a drop; before the first the share is 1
  std::optional<double> median;     ///< empty while the share is above a half
  std::optional<double> low;        ///< of the median's 95% interval; empty if it lies beyond all drops
  std::optional<double> high;
};

/// The Kaplan–Meier estimate. Its band has Greenwood's variance on the log-log scale, and the median's interval runs
/// from where the band's lower edge reaches a half to where its upper edge does.
Survival kaplan_meier(std::vector<Wait> waits);

struct LogRank {
  double z = 0;  ///< positive if the first group waits less. Its square is the test's χ²
  double p = 1;  ///< two-sided
};

/// The log-rank test of whether two groups wait alike. Empty if no wait ended while both groups had runs waiting.
std::optional<LogRank> log_rank(const std::vector<Wait>& first, const std::vector<Wait>& second);

struct Spread {
  double mean = 0;
  std::optional<double> deviation;  ///< of the sample, with n − 1; empty for one value
  double median = 0;
  double min = 0;
  double max = 0;
};

/// Needs at least one value.
Spread spread_of(std::vector<double> values);

}  // namespace abrupt

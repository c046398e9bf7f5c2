#pragma once

#include <set>

#include "abrupt/config/experiment.hpp"

namespace abrupt {

/// A checkpoint's folder is named by nine digits.
constexpr int64_t most_steps = 999'999'999;

void read_cadence(Fields& fields, const std::string& key, Cadence& cadence);

/// The steps of a cadence, with step 0. They do not depend on where a run stops, only on its schedule's length.
class DueSteps {
 public:
  DueSteps() = default;
  DueSteps(const Cadence& cadence, const TrainOptions& train);
  bool contains(int64_t step) const { return period_ > 0 ? step % period_ == 0 : listed_.contains(step); }

 private:
  int64_t period_ = 0;
  std::set<int64_t> listed_ = {0};
};

}  // namespace abrupt

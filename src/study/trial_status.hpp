#pragma once

#include "abrupt/core/json.hpp"

namespace abrupt {

/// How a run of a study stands: the first four are those of `RunStatus`, in its order.
enum class TrialStatus { running, finished, interrupted, diverged, waiting, crashed, damaged, censored, learned };

NLOHMANN_JSON_SERIALIZE_ENUM(TrialStatus, {{TrialStatus::running, "running"},
                                           {TrialStatus::finished, "finished"},
                                           {TrialStatus::interrupted, "interrupted"},
                                           {TrialStatus::diverged, "diverged"},
                                           {TrialStatus::waiting, "waiting"},
                                           {TrialStatus::crashed, "crashed"},
                                           {TrialStatus::damaged, "damaged"},
                                           {TrialStatus::censored, "censored"},
                                           {TrialStatus::learned, "learned"}})

/// Whether a run with this status needs no more training.
inline bool is_settled(TrialStatus status) {
  return status == TrialStatus::finished || status == TrialStatus::diverged || status == TrialStatus::censored ||
         status == TrialStatus::learned;
}

}  // namespace abrupt

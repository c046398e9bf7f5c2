#pragma once

#include <string>
#include <string_view>

#include "abrupt/logs/logs.hpp"

/// What the names in a log stand for.
namespace abrupt::logs {

/// How well a key fits the name of the metric that was asked for, from best to worst.
enum class Fit { exact, spelled_otherwise, some_loss, some_metric, none };

struct Role {
  static constexpr int never = 1000;

  Fit as_metric = Fit::none;
  int as_step = never;  ///< of a row's keys, the one with the least is its step
  int as_run = never;   ///< the same for the name of its run, but several may have 0
};

bool names_loss(std::string_view key);

Role role_of(std::string_view key, const LogOptions& options);

}  // namespace abrupt::logs

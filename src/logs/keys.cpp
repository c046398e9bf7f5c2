#include "logs/keys.hpp"

#include <algorithm>
#include <initializer_list>

namespace abrupt::logs {
namespace {

/// `Val Loss`, `val/loss` and `val_loss` are one name.
std::string plain_spelling(std::string_view key) {
  std::string plain(key);
  for (char& letter : plain) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if (letter == ' ' || letter == '/' || letter == '.' || letter == '-') letter = '_';
  }
  return plain;
}

/// From 1.
int place_among(std::initializer_list<std::string_view> names, std::string_view name) {
  const auto* const found = std::ranges::find(names, name);
  return found == names.end() ? Role::never : 1 + static_cast<int>(found - names.begin());
}

/// A trainer's own count comes before W&B's, which counts the calls that log.
int place_among_steps(std::string_view key) {
  if (key == "step") return 0;
  return place_among({"train_global_step", "trainer_global_step", "global_step", "step", "steps", "train_step",
                      "current_steps", "iter", "iteration", "iter_num", "_step", "epoch"},
                     plain_spelling(key));
}

}  // namespace

bool names_loss(std::string_view key) {
  return key.find("loss") != std::string_view::npos || key.find("Loss") != std::string_view::npos ||
         key.find("LOSS") != std::string_view::npos;
}

Role role_of(std::string_view key, const LogOptions& options) {
  const std::string plain = plain_spelling(key);
  Role role = {.as_step = place_among_steps(key), .as_run = place_among({"run", "run_name", "run_id", "seed"}, plain)};
  const bool is_clock =
      place_among({"wall_time", "_timestamp", "timestamp", "_runtime", "seconds"}, plain) < Role::never;
  const bool is_count = role.as_step < Role::never;
  if (!options.step_key.empty()) role.as_step = key == options.step_key ? 0 : Role::never;
  if (!options.run_key.empty()) {
    const bool is_named = ("," + options.run_key + ",").find(detail::concat(",", key, ",")) != std::string::npos;
    role.as_run = is_named ? 0 : Role::never;
  }
  // llm.c calls its training loss `trl`, and TensorBoard's CSV calls its only curve `Value`.
  const bool is_loss = names_loss(key) || key == "trl" || key == "Value";
  if (key == options.metric) {
    role.as_metric = Fit::exact;
  } else if (plain == plain_spelling(options.metric)) {
    role.as_metric = Fit::spelled_otherwise;
  } else if (!is_clock && !is_count && role.as_step == Role::never && role.as_run == Role::never) {
    role.as_metric = is_loss && options.metric == "loss" ? Fit::some_loss : Fit::some_metric;
  }
  return role;
}

}  // namespace abrupt::logs

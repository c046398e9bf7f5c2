#include "curves/logs/keys.hpp"

#include <algorithm>
#include <initializer_list>

namespace abrupt::logs {
namespace {

/// From 1.
int place_among(std::initializer_list<std::string_view> names, std::string_view name) {
  const auto* const found = std::ranges::find(names, name);
  return found == names.end() ? Role::never : 1 + static_cast<int>(found - names.begin());
}

/// A trainer's own count comes before W&B's, which counts the calls that log.
int place_among_steps(std::string_view key) {
  if (key == "step") return 0;
  return place_among({"train_global_step",
                      "trainer_global_step",
                      "global_step",
                      "step",
                      "steps",
                      "train_step",
                      "current_steps",
                      "num_updates",
                      "iter",
                      "iters",
                      "iteration",
                      "iterations",
                      "iter_num",
                      "itr",
                      "update",
                      "updates",
                      "_step",
                      "batch_idx",
                      "batch",
                      "epoch",
                      "epochs",
                      "episode",
                      "round"},
                     plain_spelling(key));
}

Fit fit_of_other_name(std::string_view key, const std::string& metric) {
  const std::string plain = plain_spelling(key), wanted = plain_spelling(metric);
  const size_t space = key.find(' ');
  if (space != std::string_view::npos && split_named(key.substr(0, space)) != Split::none &&
      plain.substr(space + 1) == wanted) {
    return Fit::of_a_split;
  }
  // llm.c calls its training loss `trl`, TensorBoard's CSV calls its only curve `Value`, and some write `val 3.2`.
  const bool is_loss = names_loss(key) || key == "trl" || key == "Value" || split_named(key) != Split::none;
  const bool is_record = plain.starts_with("best_") || plain.starts_with("min_") || plain.starts_with("lowest_");
  return (metric == "loss" ? is_loss && !is_record : plain.ends_with("_" + wanted)) ? Fit::akin : Fit::some_metric;
}

}  // namespace

std::string plain_spelling(std::string_view key) {
  std::string plain(key);
  for (char& letter : plain) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if (letter == ' ' || letter == '/' || letter == '.' || letter == '-') letter = '_';
  }
  return plain;
}

Split split_named(std::string_view word) {
  if (is_any_word(word, "train", "training", "trn", "train_inner")) return Split::training;
  const bool is_held_out = is_any_word(word, "val", "vali", "valid", "validate", "validating", "validation", "dev",
                                       "eval", "evaluate", "evaluating", "evaluation", "test", "testing");
  return is_held_out ? Split::held_out : Split::none;
}

Split split_in(std::string_view key) {
  for (size_t end = 0; end != std::string_view::npos; key.remove_prefix(end + 1)) {
    end = key.find_first_of(" _/-.");
    if (const Split split = split_named(key.substr(0, end)); split != Split::none) return split;
  }
  return Split::none;
}

bool names_loss(std::string_view key) {
  constexpr std::string_view loss = "loss";
  for (size_t place = 0; place + loss.size() <= key.size(); ++place) {
    if (!is_word(key.substr(place, loss.size()), loss)) continue;
    const std::string_view rest = key.substr(std::min(place + loss.size() + 1, key.size()));
    // Trainers log these beside the loss.
    return !is_any_word(rest, "scale", "scaler", "scaling", "weight", "coef", "factor", "time");
  }
  return false;
}

bool names_resource(std::string_view key) {
  const std::string plain = plain_spelling(key);
  const auto has = [&](const char* part) { return plain.find(part) != std::string::npos; };
  return !has("step") && (has("time") || has("elapsed") || has("sec") || has("wall") || has("mem"));
}

Role role_of(std::string_view key, const LogOptions& options) {
  const std::string plain = plain_spelling(key);
  Role role = {.as_step = place_among_steps(key),
               .as_run = place_among({"run", "run_name", "run_id", "seed"}, plain),
               .is_epoch = plain == "epoch" || plain == "episode"};
  const bool is_clock =
      place_among({"wall_time", "_timestamp", "timestamp", "_runtime", "seconds"}, plain) < Role::never;
  const bool is_count = role.as_step < Role::never;
  if (!options.step_key.empty()) role.as_step = key == options.step_key ? 0 : Role::never;
  if (!options.run_key.empty()) {
    const bool is_named = ("," + options.run_key + ",").find(detail::concat(",", key, ",")) != std::string::npos;
    role.as_run = is_named ? 0 : Role::never;
  }
  if (key == options.metric) {
    role.as_metric = Fit::exact;
  } else if (plain == plain_spelling(options.metric)) {
    role.as_metric = Fit::spelled_otherwise;
  } else if (!is_clock && !is_count && role.as_step == Role::never && role.as_run == Role::never) {
    role.as_metric = fit_of_other_name(key, options.metric);
  }
  return role;
}

}  // namespace abrupt::logs

#include "curves/logs/choice.hpp"

#include <algorithm>

namespace abrupt::logs {
namespace {

/// Whether the key's lines are so many more than the other's that those only sum them up.
bool outnumbers(const Key& key, const Key& other) { return 2 * key.points >= 3 * other.points; }

}  // namespace

std::string distinct_name(const Key& key, std::span<Key* const> metrics) {
  const auto is_rival = [&](const Key* other) {
    return other != &key && other->name == key.name && !outnumbers(key, *other);
  };
  return std::ranges::any_of(metrics, is_rival) ? key.kind + key.name : key.name;
}

const Key* outnumbered_curve(const Key& key, std::span<Key* const> metrics) {
  const auto counts = [](const Key& of, const char* word) { return of.kind.find(word) != std::string::npos; };
  const auto found = std::ranges::find_if(metrics, [&](const Key* other) {
    const bool counts_alike =
        (counts(key, "step ") && counts(*other, "step ")) || (counts(key, "count ") && counts(*other, "count "));
    return other != &key && other->name == key.name && other->points > 2 && counts_alike;
  });
  return found == metrics.end() ? nullptr : *found;
}

std::vector<const Key*> best_fits(std::span<Key* const> metrics) {
  int64_t longest = 0;
  const bool has_curve = std::ranges::any_of(metrics, [](const Key* key) { return key->points > 2 && key->varies; });
  for (const Key* key : metrics) {
    if (key->role.as_metric <= Fit::akin) longest = std::max(longest, key->points);
  }
  std::vector<const Key*> fits;
  for (const Key* key : metrics) {
    // Beside a curve, a printed number that comes seldom and never changes is a setting or a final result.
    const bool is_result = has_curve && key->points == 1 && key->role.as_metric >= Fit::of_a_split;
    const bool is_setting = !key->varies && 2 * key->points < longest;
    if (key->kind.empty() || (!is_setting && !is_result)) fits.push_back(key);
  }
  if (fits.empty()) return fits;
  Fit best = std::ranges::min(fits, {}, [](const Key* key) { return key->role.as_metric; })->role.as_metric;
  const auto is_of_training = [&](const Key* key) {
    return key->role.as_metric == best && split_named(key->name.substr(0, key->name.find(' '))) == Split::training;
  };
  // `val loss` is no better a guess than `lm loss`.
  if (best == Fit::of_a_split && std::ranges::none_of(fits, is_of_training)) best = Fit::akin;
  std::erase_if(fits, [&](const Key* key) { return key->role.as_metric > best; });
  if (best > Fit::akin) return fits;
  const std::vector<const Key*> all = fits;
  std::erase_if(fits, [&](const Key* key) {
    return std::ranges::any_of(all,
                               [&](const Key* other) { return other->name == key->name && outnumbers(*other, *key); });
  });
  return fits;
}

std::vector<const Key*> rivals_of(const Key& loss, std::span<Key* const> metrics) {
  std::vector<const Key*> rivals;
  if (loss.kind.empty()) return rivals;
  for (const Key* key : metrics) {
    if (key->name == loss.name || !key->varies || split_in(key->name) == Split::held_out) continue;
    const bool is_rival =
        split_in(loss.name) == Split::held_out
            ? key->points >= loss.points && !names_resource(key->name)
            : split_in(loss.name) == Split::none && key->role.as_metric <= Fit::akin && outnumbers(*key, loss);
    if (is_rival) rivals.push_back(key);
  }
  return rivals;
}

}  // namespace abrupt::logs

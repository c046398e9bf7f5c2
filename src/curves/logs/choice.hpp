#pragma once

#include <span>
#include <string>

#include "curves/logs/track.hpp"

namespace abrupt::logs {

/// The name by which `--metric` finds this key among `metrics`. It begins with the key's kind of line if another kind
/// has the same name about as often, or more.
std::string distinct_name(const Key& key, std::span<Key* const> metrics);

/// A key of the same name in fewer lines of another kind, which count steps too and so are no summaries.
const Key* outnumbered_curve(const Key& key, std::span<Key* const> metrics);

/// The keys that fit the metric that was asked for best, in the order in which they came.
std::vector<const Key*> best_fits(std::span<Key* const> metrics);

/// Printed keys that may be the training's loss under another name, although `loss` fits better: beside a held-out
/// loss any other curve, and beside a `loss` another loss that is printed more often.
std::vector<const Key*> rivals_of(const Key& loss, std::span<Key* const> metrics);

}  // namespace abrupt::logs

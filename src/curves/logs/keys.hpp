#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "abrupt/curves/logs.hpp"

/// What the names in a log stand for.
namespace abrupt::logs {

/// How well a key fits the name of the metric that was asked for, from best to worst. For `loss`, examples of the
/// first four are `loss`, `Loss`, `eval loss` and `box_loss`.
enum class Fit { exact, spelled_otherwise, of_a_split, akin, some_metric, none };

struct Role {
  static constexpr int never = 1000;

  Fit as_metric = Fit::none;
  int as_step = never;  ///< of a row's keys, the one with the least is its step
  int as_run = never;   ///< the same for the name of its run, but several may have 0
  bool is_epoch = false;
};

/// The part of the data on which a metric was measured.
enum class Split { none, training, held_out };

/// Whether the text is this word, in any case. `word` is in lower case.
[[gnu::always_inline]] inline bool is_word(std::string_view text, std::string_view word) {
  if (text.size() != word.size()) return false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if ((letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter) != word[index]) return false;
  }
  return true;
}

/// Every word of a printed log passes here many times, so the sizes are compared first, as constants.
template <class... Literals>
[[gnu::always_inline]] inline bool is_any_word(std::string_view text, const Literals&... words) {
  static_assert((std::is_array_v<Literals> && ...));
  return ((text.size() == sizeof(words) - 1 && is_word(text, {words, sizeof(words) - 1})) || ...);
}

/// `Val Loss`, `val/loss` and `val_loss` are one name, which this spells `val_loss`.
std::string plain_spelling(std::string_view key);

/// The split that one word names, such as `Train` or `validation`.
Split split_named(std::string_view word);
/// The first split that a word of the key names, as in `val_loss`.
Split split_in(std::string_view key);
inline bool mentions_split(std::string_view key) { return split_in(key) != Split::none; }

bool names_loss(std::string_view key);
/// Whether the key is of a time or a size in memory, which may rise as a step does.
bool names_resource(std::string_view key);

Role role_of(std::string_view key, const LogOptions& options);

}  // namespace abrupt::logs

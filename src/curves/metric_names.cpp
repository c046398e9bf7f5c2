#include "curves/metric_names.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

namespace abrupt {
namespace {

constexpr auto loss_words = std::to_array<std::string_view>(
    {"bpb",  "bpc", "cer", "cost", "crossentropy", "distance", "entropy", "err",  "error", "fid", "kl",
     "loss", "mae", "mse", "nll",  "perplexity",   "ppl",      "regret",  "rmse", "wer",   "xent"});
constexpr auto fraction_words =
    std::to_array<std::string_view>({"acc", "accuracy", "auc", "auroc", "bleu", "dice", "em", "iou", "map", "match",
                                     "miou", "pass", "prec", "precision", "recall", "rouge", "success", "win"});
/// Fractions whose number is part of the word.
constexpr auto numbered_fraction_words = std::to_array<std::string_view>({"f1", "top1", "top5"});
constexpr auto reward_words = std::to_array<std::string_view>({"psnr", "return", "rew", "reward"});
constexpr auto percent_words = std::to_array<std::string_view>({"pct", "percent", "percentage"});

bool is_small_letter(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_capital_letter(char letter) { return letter >= 'A' && letter <= 'Z'; }

/// The words of a name in lower case: `val/top1Acc` has `val`, `top1` and `acc`. `mAP` is one word.
std::vector<std::string> words_of_metric(std::string_view metric) {
  std::vector<std::string> words(1);
  char previous = ' ';
  for (const char letter : metric) {
    const bool is_capital = is_capital_letter(letter);
    const bool is_in_word = is_capital || is_small_letter(letter) || (letter >= '0' && letter <= '9');
    if (!is_in_word || (is_capital && !is_capital_letter(previous) && words.back().size() > 1)) words.emplace_back();
    if (is_in_word) words.back() += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
    previous = letter;
  }
  return words;
}

/// Whether the name has one of these words, also in the plural or with a number, as in `rewards` and `acc1`.
bool has_any_word(std::string_view metric, std::span<const std::string_view> known) {
  const auto is_known = [&](std::string_view word) { return std::ranges::find(known, word) != known.end(); };
  return std::ranges::any_of(words_of_metric(metric), [&](std::string_view word) {
    const std::string_view stem = word.substr(0, word.find_last_not_of("0123456789") + 1);
    return is_known(word) || is_known(stem) || (word.ends_with('s') && is_known(word.substr(0, word.size() - 1)));
  });
}

}  // namespace

std::optional<Direction> direction_by_name(std::string_view metric) {
  if (has_any_word(metric, loss_words)) return Direction::down;  // also `dice_loss` and `top1_error`
  if (names_a_fraction(metric) || has_any_word(metric, reward_words)) return Direction::up;
  return std::nullopt;
}

bool names_a_fraction(std::string_view metric) {
  return has_any_word(metric, fraction_words) || has_any_word(metric, numbered_fraction_words);
}

bool names_a_percentage(std::string_view metric) {
  const std::string_view unbracketed = metric.substr(0, metric.find_last_not_of(")] ") + 1);  // as in `solved (%)`
  return metric.starts_with('%') || unbracketed.ends_with('%') || has_any_word(metric, percent_words);
}

}  // namespace abrupt

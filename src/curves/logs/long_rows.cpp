#include "curves/logs/long_rows.hpp"

#include "curves/logs/keys.hpp"

namespace abrupt::logs {

bool LongRows::is_metric(std::string_view key) {
  auto found = are_metrics_.find(key);
  if (found == are_metrics_.end())
    found = are_metrics_.emplace(key, role_of(key, options_).as_metric != Fit::none).first;
  return found->second;
}

const Row& LongRows::named(const Row& row) {
  const Entry *name = nullptr, *split = nullptr;
  bool has_value = false;
  for (const Entry& entry : row.entries) {
    has_value |= is_word(entry.key, "value");
    if (!entry.is_text) continue;
    const bool names_metric = is_any_word(entry.key, "key", "metric", "metric_name", "tag", "variable") ||
                              (name == nullptr && is_word(entry.key, "name"));
    const bool names_split =
        is_any_word(entry.key, "split", "mode", "phase", "stage", "set", "subset", "dataset", "type", "event") &&
        split_named(entry.text) != Split::none;
    if ((!names_metric && !names_split) || !is_metric(entry.key)) continue;  // which it is not if `--run-key` names it
    (names_metric ? name : split) = &entry;
  }
  if (split == nullptr && (name == nullptr || !has_value)) return row;  // NOLINT(*-from-parameter)
  row_ = row;
  names_.resize(row.entries.size());
  for (size_t index = 0; index < names_.size(); ++index) {
    Entry& entry = row_.entries[index];
    if (name != nullptr && is_word(entry.key, "value")) entry.key = trimmed(name->text);
    if (split == nullptr || !is_metric(entry.key) || mentions_split(entry.key)) continue;
    entry.key = ((names_[index] = split->text) += ' ') += entry.key;
  }
  return row_;
}

}  // namespace abrupt::logs

#include "analysis/findings.hpp"

#include <cmath>
#include <iomanip>

#include "config/parts.hpp"

namespace abrupt::analysis {

Sides sides_of_drop(const Subject& subject, const Table& rows) {
  const std::optional<Drop> drop = subject.run.main_drop();
  Sides sides;
  for (const Json& row : rows) {
    const auto step = row.at("step").get<int64_t>();
    sides.after = std::max(sides.after, step);
    if (drop && step <= drop->start) sides.before = std::max(sides.before.value_or(step), step);
  }
  if (sides.before == sides.after) sides.before.reset();
  return sides;
}

Table rows_at(const Table& rows, int64_t step) {
  Table chosen;
  std::ranges::copy_if(rows, std::back_inserter(chosen), [&](const Json& row) { return row.at("step") == step; });
  return chosen;
}

double number_in(const Json& row, const std::string& column) {
  const auto found = row.find(column);
  return found != row.end() && found->is_number() ? found->get<double>() : 0;
}

std::string watched_group(const Subject& subject) {
  const std::vector<Watch> watches = read_watches(subject.run.config().at("drops"));
  for (const auto& [group, members] : subject.data(1).groups) {
    if (!watches.empty() &&
        (watches.front().metric == "loss_" + group || watches.front().metric == "accuracy_" + group))
      return group;
  }
  return "";
}

std::string column_of(const std::string& name, const std::string& group) {
  return group.empty() ? name : name + "_" + group;
}

std::string brief_number(double value) {
  return std::abs(value) >= 100 ? std::to_string(std::llround(value)) : detail::concat(std::setprecision(3), value);
}

std::string percent(double share) { return detail::concat(std::llround(100 * share), "%"); }

std::string loss_in_words(const std::string& group) {
  return group.empty() ? "loss" : "loss on the " + group + " targets";
}

std::string head_in_words(int64_t layer, int64_t head, const std::string& kind) {
  std::string adjective = kind == "previous" ? "previous-token" : kind == "itself" ? "self-attending" : kind;
  std::ranges::replace(adjective, '_', '-');
  return detail::concat(kind == "other" ? "" : "the " + adjective + " ", "head ", layer, ".", head);
}

std::optional<std::string> drop_in_words(const Run& run) {
  const std::optional<Drop> drop = run.main_drop();
  if (!drop) return std::nullopt;
  return detail::concat("After a plateau from step ", drop->plateau_start, ", ", drop->metric,
                        drop->after < drop->before ? " falls" : " rises", " from ", brief_number(drop->before), " to ",
                        brief_number(drop->after), " between steps ", drop->start, " and ", drop->end, ".");
}

}  // namespace abrupt::analysis

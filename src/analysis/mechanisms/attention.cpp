#include "analysis/findings.hpp"
#include "analysis/mechanisms/heads.hpp"

namespace abrupt::analysis {

namespace {

/// The heads whose attention to the keys of their kind grew most across the drop.
Json attention_findings(const Subject& subject, const Table& rows) {
  constexpr size_t most_named = 2;
  constexpr double least_rise = 0.1;
  const Sides sides = sides_of_drop(subject, rows);
  if (!sides.before) return {{"sentences", Json::array()}};
  const Table before = rows_at(rows, *sides.before), after = rows_at(rows, sides.after);
  std::multimap<double, std::string, std::greater<>> by_rise;
  for (size_t index = 0; index < std::min(before.size(), after.size()); ++index) {
    const Json& head = after[index];
    const std::string kind = head.at("kind"),
                      column = kind == "previous" && !head.contains(kind) ? "previous_token" : kind;
    const double from = number_in(before[index], column), to = number_in(head, column);
    if (head.value("mask", "") != "random" || to - from < least_rise) continue;
    by_rise.emplace(to - from,
                    detail::concat("From step ", *sides.before, " to step ", sides.after, ", ",
                                   head_in_words(head.at("layer"), head.at("head"), kind), " goes from ", percent(from),
                                   " to ", percent(to), " of its attention on such keys; flat attention gives ",
                                   percent(number_in(head, column + "_chance")), "."));
  }
  std::vector<std::string> sentences;
  for (const auto& [rise, sentence] : by_rise) {
    if (sentences.size() < most_named) sentences.push_back(sentence);
  }
  return {{"sentences", sentences}};
}

}  // namespace

Table attention_table(const Model& model, const Batch& batch, const RelationsOf& relations,
                      const std::vector<Showcase>& showcases) {
  const Table heads = describe_heads(model, batch, relations);
  Table table;
  for (const Json& head : heads) table.emplace_back(Json{{"mask", "random"}}).update(head);
  for (const auto& [labels, shown] : showcases) {
    const Table there = score_relations(model, shown, relations);
    for (size_t head = 0; head < heads.size(); ++head) {
      table.emplace_back(labels).update(there[head]);
      table.back()["kind"] = heads[head]["kind"];
    }
  }
  return table;
}

Analysis attention_analysis() {
  const auto prepare = [](const Subject& subject) {
    const auto task = task_of(subject);
    const Batch batch = subject.data();
    return with(attention_table, batch, relations_of(task), task->showcases(batch));
  };
  return {.prepare = prepare,
          .options = kind_options(),
          .why_not_applicable = lacks_heads,
          .operations = forward_passes(8),
          .findings = attention_findings};
}

}  // namespace abrupt::analysis

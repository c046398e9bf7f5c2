#include "analysis/mechanisms/heads.hpp"

namespace abrupt::analysis {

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
  return {.prepare = prepare, .options = kind_options(), .why_not_applicable = lacks_heads};
}

}  // namespace abrupt::analysis

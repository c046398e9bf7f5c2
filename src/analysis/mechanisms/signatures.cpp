#include "signals/signatures.hpp"

#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "analysis/mechanisms/heads.hpp"

namespace abrupt::analysis {
namespace {

Table signature_rows(const Model& model, const std::shared_ptr<const Task>& task, const Batch& batch) {
  Table table;
  const auto add = [&](Json row, const signals::Samples& samples, const auto& part) {
    for (const auto& [name, values] : samples) {
      if (name.ends_with("_chance") || name.starts_with("target_")) continue;
      row["measure"] = name;
      add_mean(row, "value", part(values));
      const auto chance = samples.find(name == "repetition" ? "target_repetition" : name + "_chance");
      row["chance"] = chance != samples.end() ? Json(part(chance->second).mean().template item<double>()) : Json();
      table.push_back(row);
    }
  };
  add({{"scope", "model"}, {"layer", nullptr}, {"head", nullptr}}, signals::plateau_signatures(model, *task, batch),
      std::identity());
  const std::vector<signals::Samples> layers = signals::head_scores(model, batch);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (int64_t head = 0; head < layers[layer].begin()->second.size(1); ++head) {
      add({{"scope", "head"}, {"layer", layer}, {"head", head}, {"name", detail::concat("head ", layer, ".", head)}},
          layers[layer], [&](const at::Tensor& scores) { return scores.select(1, head); });
    }
  }
  return table;
}

std::vector<Figure> signatures_figures() {
  return {{.title = "Signatures of a plateau",
           .caption =
               "Attention progress is the share of attention on what the answers are made of. Collapse is the mean "
               "cosine between the answers' states, and repetition the share of generated tokens that equal the last.",
           .y = {"value"},
           .series = "measure",
           .where = {{"scope", "model"}}},
          {.title = "Scores of the heads",
           .caption = "The share of a head's attention on one kind of key. A head that rises far above the others has "
                      "taken on that role.",
           .y = {"value"},
           .series = "name",
           .menu = "measure",
           .where = {{"scope", "head"}, {"measure", {"induction", "previous_token", "duplicate_token"}}}}};
}

}  // namespace

Analysis signatures_analysis() {
  const auto prepare = [](const Subject& subject) {
    return with(signature_rows, task_of(subject), signature_sample(subject.data()));
  };
  return {.prepare = prepare,
          .why_not_applicable = lacks_states,
          .figures = signatures_figures(),
          .operations = forward_passes(8)};
}

}  // namespace abrupt::analysis

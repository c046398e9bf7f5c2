#include <regex>

#include "analysis/built_in.hpp"
#include "analysis/circuits/circuit.hpp"
#include "analysis/findings.hpp"
#include "analysis/mechanisms/heads.hpp"
#include "core/names.hpp"

namespace abrupt::analysis {
namespace {

/// The first step from which an edge keeps at least half of its final effect. `effects` maps step to effect.
int64_t step_of_appearance(const std::map<int64_t, double>& effects) {
  auto first = std::prev(effects.end());
  const double last = first->second;
  while (first != effects.begin() && std::prev(first)->second / last >= 0.5) --first;
  return first->first;
}

/// "the key of the induction head 1.0", for `blocks.1.attn.0.k`.
std::string in_words(const std::string& node, const Json& kinds) {
  static const std::regex form(R"(blocks\.(\d+)\.(?:mlp|attn\.(\d+)(?:\.([qkv]))?))");
  std::smatch parts;
  if (!std::regex_match(node, parts, form)) return node == "embed" ? "the embedding" : "the readout";
  if (!parts[2].matched) return "the MLP of layer " + parts.str(1);
  const int64_t layer = std::stoll(parts.str(1)), head = std::stoll(parts.str(2));
  const std::map<std::string, std::string> inputs = {
      {"", ""}, {"q", "the query of "}, {"k", "the key of "}, {"v", "the value of "}};
  return inputs.at(parts.str(3)) + head_in_words(layer, head, kinds.value(head_writer(layer, head), "other"));
}

/// The first few heads and MLPs that write the `edges`, in words.
std::vector<std::string> strongest_writers(const Table& edges, const Json& kinds) {
  constexpr size_t most_named = 6;
  std::vector<std::string> names;
  for (const Json& edge : edges) {
    const std::string name = in_words(edge.at("writer"), kinds);
    if (edge.at("writer") != "embed" && names.size() < most_named && std::ranges::count(names, name) == 0)
      names.push_back(name);
  }
  return names;
}

}  // namespace

Json circuit_findings(const Subject& subject, const Table& rows) {
  const std::string group = watched_group(subject), column = column_of("effect", group);
  const int64_t last = sides_of_drop(subject, rows).after;
  const Table last_rows = rows_at(rows, last);
  std::map<std::pair<std::string, std::string>, std::map<int64_t, double>> effects;
  for (const Json& row : rows) {
    if (row.at("in_circuit").get<bool>())
      effects[{row.at("writer"), row.at("reader")}][row.at("step")] = number_in(row, column);
  }
  Table edges;
  for (const auto& [ends, by_step] : effects) {
    edges.push_back({{"writer", ends.first},
                     {"reader", ends.second},
                     {"effect", by_step.rbegin()->second},
                     {"appears_at", step_of_appearance(by_step)}});
  }
  std::ranges::stable_sort(edges, std::greater(), [](const Json& edge) { return number_in(edge, "effect"); });

  Json kinds = Json::object();
  for (const Json& head :
       describe_heads(subject.final_model, signature_sample(subject.data()), relations_of(task_of(subject))))
    kinds[head_writer(head.at("layer"), head.at("head"))] = head.at("kind");

  std::vector<std::string> sentences;
  if (const Json& row = last_rows.front(); row.at("faithfulness").is_null()) {
    sentences.push_back(
        detail::concat("At step ", last, " the ", loss_in_words(group),
                       " is hardly better than on a counterfactual input, so there is no circuit to find."));
  } else {
    sentences.push_back(
        detail::concat("At step ", last, " a circuit of ", edges.size(), " of the ", last_rows.size(),
                       " edges recovers ", percent(row.at("faithfulness")),
                       " of the model's advantage over a counterfactual input; random circuits of that size recover ",
                       percent(row.at("random_faithfulness")), "."));
  }
  if (const std::vector<std::string> parts = strongest_writers(edges, kinds); !parts.empty())
    sentences.push_back("The circuit's main parts, the strongest first: " + listing(parts) + ".");
  const auto joins_heads = [](const Json& edge) {
    const auto is_head = [&](const char* end) {
      return edge.at(end).get<std::string>().find(".attn.") != std::string::npos;
    };
    return is_head("writer") && is_head("reader") && number_in(edge, "effect") > 0;
  };
  if (const auto edge = std::ranges::find_if(edges, joins_heads);
      edge != edges.end() && !last_rows.front().at("faithfulness").is_null()) {
    std::string sentence = "The circuit's strongest edge between two heads runs from " +
                           in_words(edge->at("writer"), kinds) + " to " + in_words(edge->at("reader"), kinds) + ". ";
    sentence += last_rows.front().at("method") == "exact" ? "Patching it raises the " + loss_in_words(group) + " by "
                                                          : "The gradient's estimate of its effect is ";
    sentence += brief_number(edge->at("effect"));
    if (last_rows.size() < rows.size())
      sentence += detail::concat(", and among the analysed steps it keeps half of that effect from step ",
                                 edge->at("appears_at"), " on");
    sentences.push_back(sentence + ".");
  }
  return {{"sentences", sentences}, {"column", column}, {"edges", edges}, {"kinds", kinds}};
}

}  // namespace abrupt::analysis

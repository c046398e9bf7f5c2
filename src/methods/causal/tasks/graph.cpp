#include "methods/causal/tasks/graph.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "core/names.hpp"
#include "core/suggestion.hpp"

namespace abrupt::causal {

int64_t place_of(const std::string& name, const Names& columns) {
  const auto found = std::ranges::find(columns, name);
  if (found != columns.end()) return found - columns.begin();
  throw InputError("there is no column \"", name, "\"", guess_or_choices(name, columns));
}

Edges edges_from(const Json& list) {
  if (!list.is_array()) throw InputError(R"(a graph must be a list of edges, such as [["cause", "effect"]])");
  Edges edges;
  for (const Json& edge : list) {
    if (!edge.is_array() || edge.size() != 2 || !edge[0].is_string() || !edge[1].is_string())
      throw InputError("edge ", edges.size() + 1, R"( must be two names, such as ["cause", "effect"])");
    edges.emplace_back(edge[0].get<std::string>(), edge[1].get<std::string>());
  }
  return edges;
}

Json to_json(const Edges& edges) {
  Json list = Json::array();
  for (const auto& [cause, effect] : edges) list.push_back(Json::array({cause, effect}));
  return list;
}

at::Tensor parents_of(const Edges& edges, const Names& columns) {
  at::Tensor parents = at::zeros({std::ssize(columns), std::ssize(columns)}, at::kBool);
  auto is_parent = parents.accessor<bool, 2>();
  for (const auto& [cause, effect] : edges) is_parent[place_of(effect, columns)][place_of(cause, columns)] = true;
  return parents;
}

at::Tensor acyclic_parents_of(const Edges& edges, const Names& columns) {
  at::Tensor parents = parents_of(edges, columns);
  causal_order(parents, columns);
  return parents;
}

Edges edges_of(const at::Tensor& parents, const Names& columns) {
  const auto is_parent = parents.accessor<bool, 2>();
  Edges edges;
  for (int64_t cause = 0; cause < std::ssize(columns); ++cause) {
    for (int64_t effect = 0; effect < std::ssize(columns); ++effect) {
      if (is_parent[effect][cause]) edges.emplace_back(columns[cause], columns[effect]);
    }
  }
  return edges;
}

Edges edges_above(double threshold, const at::Tensor& strengths, const Names& columns) {
  if (!(threshold >= 0)) throw InputError("the threshold is ", threshold, ", but must be at least 0");
  return edges_of(strengths > threshold, columns);
}

at::Tensor predecessors_of(const Names& order, const Names& columns) {
  std::vector<int64_t> ranks(columns.size(), -1);
  for (int64_t rank = 0; rank < std::ssize(order); ++rank) {
    if (std::exchange(ranks[place_of(order[rank], columns)], rank) >= 0)
      throw InputError(order[rank], " is named twice");
  }
  Names missing;
  for (size_t place = 0; place < columns.size(); ++place) {
    if (ranks[place] < 0) missing.push_back(columns[place]);
  }
  if (!missing.empty()) throw InputError("it must name every column that is not ignored, but lacks ", listing(missing));
  return at::tensor(ranks) < at::tensor(ranks).unsqueeze(1);
}

std::vector<int64_t> causal_order(const at::Tensor& parents, const Names& columns) {
  const auto is_parent = parents.accessor<bool, 2>();
  std::vector<int64_t> order, path;  // which leads from effects to their causes
  std::vector<bool> is_placed(columns.size());
  const auto place = [&](const auto& self, int64_t variable) -> void {
    if (is_placed[variable]) return;
    if (const auto again = std::ranges::find(path, variable); again != path.end()) {
      std::string cycle = columns[variable];
      for (auto next = path.end(); next != again;) cycle += " -> " + columns[*--next];
      throw InputError("there is a cycle, ", cycle, ", but a causal graph may have none");
    }
    path.push_back(variable);
    for (int64_t cause = 0; cause < std::ssize(columns); ++cause) {
      if (is_parent[variable][cause]) self(self, cause);
    }
    path.pop_back();
    is_placed[variable] = true;
    order.push_back(variable);
  };
  for (int64_t variable = 0; variable < std::ssize(columns); ++variable) place(place, variable);
  return order;
}

Names names_at(const std::vector<int64_t>& places, const Names& columns) {
  Names names(places.size());
  std::ranges::transform(places, names.begin(), [&](int64_t place) { return columns[place]; });
  return names;
}

}  // namespace abrupt::causal

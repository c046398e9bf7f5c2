#include <ATen/TensorOperators.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "methods/causal/fitted_mechanisms.hpp"
#include "methods/causal/noise.hpp"
#include "methods/causal/support.hpp"
#include "methods/causal/tasks/table.hpp"
#include "solvers/derivatives.hpp"

namespace abrupt::causal {
namespace {

using Held = std::map<int64_t, double>;

/// f of some columns, [row, effect], in the table's units.
at::Tensor predicted(const Mechanisms::Parts& parts, const at::Tensor& rows, const Places& effects) {
  const at::Tensor standard =
      by_slices(rows, [&](const at::Tensor& some) { return parts.function(parts.scale.standardize(some), effects); });
  if (!standard.isfinite().all().item<bool>())
    throw InputError("the model gives no finite values so far outside its table");
  return columns_at(parts.scale.mean, effects).addcmul(standard, columns_at(parts.scale.deviation, effects));
}

at::Tensor predicted(const Mechanisms::Parts& parts, const at::Tensor& rows) {
  Places all(rows.size(1));
  std::iota(all.begin(), all.end(), 0);
  return predicted(parts, rows, all);
}

/// The columns that are not held, in groups whose parents are all held or in earlier groups. With `only_moved`, just
/// the descendants of the held columns.
std::vector<Places> generations(const Mechanisms::Parts& parts, const Held& held, bool only_moved) {
  std::map<int64_t, size_t> next_generation;  // the first in which a child of the column can be
  std::vector<Places> groups;
  for (const int64_t place : causal_order(parts.parents, parts.table.columns)) {
    if (held.contains(place)) {
      next_generation[place] = 0;
      continue;
    }
    Places parents = places_in(parts.parents[place]);
    std::erase_if(parents, [&](int64_t parent) { return !next_generation.contains(parent); });
    if (only_moved && parents.empty()) continue;
    size_t generation = 0;
    for (const int64_t parent : parents) generation = std::max(generation, next_generation[parent]);
    groups.resize(std::max(groups.size(), generation + 1));
    groups[generation].push_back(place);
    next_generation[place] = generation + 1;
  }
  return groups;
}

/// Refuses a value of which the table cannot tell the effects.
Held places_of(const Assignments& held, const Mechanisms::Parts& parts) {
  Held by_place;
  for (const auto& [name, value] : held) {
    const int64_t place = place_of(name, parts.table.columns);
    if (!std::isfinite(value)) throw InputError(name, " cannot be held at ", value);
    by_place[place] = value;
    if (!parts.parents.select(1, place).any().item<bool>()) continue;
    const Support support(parts.table.values.select(1, place));
    const double least = support.least(), greatest = support.greatest();
    if (support.levels().size() == 2 && value != least && value != greatest)
      throw InputError(name, " is only ever ", least, " or ", greatest, " in the table, so it cannot be held at ",
                       value);
    if (value < least || value > greatest)
      throw InputError(name, " lies between ", least, " and ", greatest,
                       " in the table, which cannot tell its effects at ", value, "; hold it within that range");
  }
  return by_place;
}

at::Tensor intervened(at::Tensor rows, const Held& held) {
  for (const auto& [place, value] : held) rows.select(1, place).fill_(value);
  return rows;
}

/// The noise of each column in the `groups`.
std::map<int64_t, ColumnNoise> noise_of(const Mechanisms::Parts& parts, const std::vector<Places>& groups) {
  const at::Tensor typical = parts.typical_rows(), rows = parts.table.values.index_select(0, typical);
  const at::Tensor known = parts.noise ? parts.noise().index_select(0, typical) : at::Tensor();
  std::map<int64_t, ColumnNoise> noise;
  for (const Places& group : groups) {
    const at::Tensor fitted = predicted(parts, rows, group);
    const at::Tensor residuals = known.defined() ? columns_at(known, group) : columns_at(rows, group) - fitted;
    for (int64_t index = 0; index < std::ssize(group); ++index)
      noise.try_emplace(group[index], fitted.select(1, index), residuals.select(1, index));
  }
  return noise;
}

/// A counterfactual keeps each row's noise, which a row tells only if the noise is added to f.
void require_additive_noise(const std::string& name, const Support& support, const ColumnNoise& noise) {
  if (!support.levels().empty())
    throw InputError("the column ", name, " has only ", support.levels().size(),
                     " values, so a row does not tell what it would have been; sample gives the effect on all rows");
  if (noise.depends_on_f())
    throw InputError("the noise of the column ", name,
                     " is not additive, as its size depends on the causes; fit the column's logarithm, or use sample");
}

at::Tensor values_for(const Names& columns, const Data& rows) {
  std::vector<int64_t> places(columns.size());
  std::ranges::transform(columns, places.begin(),
                         [&](const std::string& name) { return place_of(name, rows.columns); });
  return checked_cells(rows).values.index_select(1, at::tensor(places));
}

}  // namespace

Mechanisms::Mechanisms(const Run& run, std::optional<int64_t> step, const Warn& warn)
    : parts_(std::make_shared<Parts>(fitted_parts(run, step))) {
  if (!warn) return;
  if (run.config().at("task").value("order_is_inferred", false))
    warn("the order of this fit is the order model's guess, so causes and effects may be reversed");
  if (!step && run.status() != RunStatus::finished) warn("the fit has not finished, so its last checkpoint is used");
}

Mechanisms::Mechanisms(const Data& data, const Edges& graph, const std::optional<Run>& model, const Warn& warn,
                       Method method, const std::function<bool()>& should_stop)
    : parts_(std::make_shared<Parts>(model || method == Method::cond_fip
                                         ? inferred_parts(data, graph, model)
                                         : fitted_parts(data, graph, {{}, warn, should_stop}))) {}

const std::vector<std::string>& Mechanisms::columns() const { return parts_->table.columns; }

Data Mechanisms::predict(const Data& rows) const {
  return {columns(), predicted(*parts_, values_for(columns(), rows))};
}

Data Mechanisms::noise() const {
  return {columns(), parts_->noise ? parts_->noise() : parts_->table.values - predict(parts_->table).values};
}

at::Tensor Mechanisms::strengths() const {
  const at::Tensor chosen = parts_->typical_rows().slice(0, 0, most_graph_rows(std::ssize(columns())));
  const at::Tensor rows = parts_->scale.standardize(parts_->table.values.index_select(0, chosen));
  at::Tensor strengths = at::zeros(parts_->parents.sizes(), at::kDouble);
  for (const int64_t effect : places_in(parts_->parents.any(1))) {
    const auto of_effect = [&](const at::Tensor& at_rows) { return parts_->function(at_rows, {effect}); };
    strengths[effect].copy_(solvers::mean_absolute_jacobian(of_effect, rows)[0]);
  }
  return strengths;
}

Edges Mechanisms::graph(double threshold) const { return edges_above(threshold, strengths(), columns()); }

Data Mechanisms::sample(int64_t count, const Assignments& held, uint64_t seed) const {
  const int64_t width = std::ssize(columns());
  if (count < 1 || count > most_cells / width)
    throw InputError("the count is ", count, ", but must be 1 to ", most_cells / width);
  const Held by_place = places_of(held, *parts_);
  const std::vector<Places> groups = generations(*parts_, by_place, /*only_moved=*/false);
  const std::map<int64_t, ColumnNoise> noise = noise_of(*parts_, groups);
  const at::Tensor rows = intervened(parts_->scale.mean.repeat({count, 1}), by_place);
  auto cells = rows.accessor<double, 2>();
  for (const Places& group : groups) {
    const at::Tensor fitted = predicted(*parts_, rows, group);
    const auto f = fitted.accessor<double, 2>();
    for (int64_t index = 0; index < std::ssize(group); ++index) {
      const int64_t place = group[index];
      const Support support(parts_->table.values.select(1, place));
      const bool has_noise = support.levels().size() != 2;  // between two values, f alone gives the chances
      Random random(seed, "sample", 0, place);
      for (int64_t row = 0; row < count; ++row) {
        const double drawn = has_noise ? noise.at(place).quantile(f[row][index], random.uniform()) : 0;
        cells[row][place] = support.snap(f[row][index] + drawn, random.uniform());
      }
    }
  }
  return {columns(), rows};
}

Data Mechanisms::counterfactual(const Data& rows, const Assignments& held) const {
  const Held by_place = places_of(held, *parts_);
  const at::Tensor facts = values_for(columns(), rows), instead = intervened(facts.clone(), by_place);
  if (facts.size(0) == 0) return {columns(), instead};
  const std::vector<Places> groups = generations(*parts_, by_place, /*only_moved=*/true);
  const std::map<int64_t, ColumnNoise> noise = noise_of(*parts_, groups);
  auto cells = instead.accessor<double, 2>();
  for (const Places& group : groups) {
    const at::Tensor changes = predicted(*parts_, instead, group) - predicted(*parts_, facts, group);
    const auto change = changes.accessor<double, 2>();
    for (int64_t index = 0; index < std::ssize(group); ++index) {
      const int64_t place = group[index];
      const Support support(parts_->table.values.select(1, place));
      require_additive_noise(columns()[place], support, noise.at(place));
      Random random(0, "counterfactual", 0, place);
      for (int64_t row = 0; row < facts.size(0); ++row) {
        const double moved = support.snap(cells[row][place] + change[row][index], random.uniform());
        if (change[row][index] != 0) cells[row][place] = moved;
      }
    }
  }
  return {columns(), instead};
}

}  // namespace abrupt::causal

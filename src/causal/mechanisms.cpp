#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>

#include "causal/parts.hpp"
#include "solvers/derivatives.hpp"
#include "tasks/causal_table.hpp"

namespace abrupt::causal {
namespace {

using Held = std::map<int64_t, double>;

/// Applies `work` to a few thousand cells at a time.
at::Tensor by_slices(const at::Tensor& rows, const std::function<at::Tensor(const at::Tensor&)>& work) {
  const at::NoGradGuard no_gradients;
  if (rows.size(0) == 0) return rows;
  std::vector<at::Tensor> slices = rows.split(4096 / rows.size(1));
  std::ranges::transform(slices, slices.begin(), work);
  return at::cat(slices);
}

at::Tensor predicted(const Mechanisms::Parts& parts, const at::Tensor& rows) {
  return parts.scale.restore(parts.function(parts.scale.standardize(rows)));
}

/// Solves x = start + (f(x) − baseline), but for the held columns. Each round settles one more generation of effects.
at::Tensor fixed_point(const Mechanisms::Parts& parts, const at::Tensor& start, const at::Tensor& baseline,
                       const Held& held) {
  const auto intervened = [&](at::Tensor rows) {
    for (const auto& [place, value] : held) rows.select(1, place).fill_(value);
    return rows;
  };
  at::Tensor rows = intervened(start.clone());
  for (int64_t round = 0; round < start.size(1); ++round) {
    const at::Tensor before = std::exchange(rows, intervened(start + (predicted(parts, rows) - baseline)));
    if (rows.equal(before)) break;
  }
  if (!rows.isfinite().all().item<bool>())
    throw InputError("the model gives no finite values so far outside its table");
  return rows;
}

Held places_of(const Assignments& held, const Data& table, const Warn& warn) {
  Held by_place;
  for (const auto& [name, value] : held) {
    const int64_t place = place_of(name, table.columns);
    if (!std::isfinite(value)) throw InputError(name, " cannot be held at ", value);
    const auto low = table.values.select(1, place).min().item<double>(),
               high = table.values.select(1, place).max().item<double>();
    if (warn && (value < low || value > high))
      warn(detail::concat(name, " lies between ", low, " and ", high, " in the table, so its effects at ", value,
                          " are a guess"));
    by_place[place] = value;
  }
  return by_place;
}

at::Tensor values_for(const Names& columns, const Data& rows) {
  std::vector<int64_t> places(columns.size());
  std::ranges::transform(columns, places.begin(),
                         [&](const std::string& name) { return place_of(name, rows.columns); });
  return checked_cells(rows).values.index_select(1, at::tensor(places));
}

}  // namespace

Mechanisms::Mechanisms(const Run& run, std::optional<int64_t> step, Warn warn)
    : parts_(std::make_shared<Parts>(fitted_parts(run, step))), warn_(std::move(warn)) {
  if (!warn_) return;
  if (run.config().at("task").value("order_is_inferred", false))
    warn_("the order of this fit is the order model's guess, so causes and effects may be reversed");
  if (!step && run.status() != RunStatus::finished) warn_("the fit has not finished, so its last checkpoint is used");
}

Mechanisms::Mechanisms(const Data& data, const Edges& graph, const std::optional<Run>& model, Warn warn)
    : parts_(std::make_shared<Parts>(inferred_parts(data, graph, model))), warn_(std::move(warn)) {}

const std::vector<std::string>& Mechanisms::columns() const { return parts_->table.columns; }

Data Mechanisms::predict(const Data& rows) const {
  return {columns(),
          by_slices(values_for(columns(), rows), [&](const at::Tensor& some) { return predicted(*parts_, some); })};
}

Data Mechanisms::noise() const {
  return {columns(), parts_->noise ? parts_->noise() : parts_->table.values - predict(parts_->table).values};
}

at::Tensor Mechanisms::strengths() const {
  return solvers::mean_absolute_jacobian(parts_->function, parts_->graph_rows).to(at::kDouble);
}

Edges Mechanisms::graph(double threshold) const { return edges_above(threshold, strengths(), columns()); }

Data Mechanisms::sample(int64_t count, const Assignments& held, uint64_t seed) const {
  const int64_t width = std::ssize(columns());
  if (count < 1 || count > most_cells / width)
    throw InputError("the count is ", count, ", but must be 1 to ", most_cells / width);
  const Held by_place = places_of(held, parts_->table, warn_);
  const at::Tensor known = noise().values, donors = at::empty({count, width}, at::kLong);
  Random random(seed, "sample");
  std::generate_n(donors.data_ptr<int64_t>(), donors.numel(), [&] { return random.below(known.size(0)); });
  const at::Tensor& mean = parts_->scale.mean;  // near which the rounds start, whatever the units
  return {columns(), by_slices(known.gather(0, donors), [&](const at::Tensor& drawn) {
            return fixed_point(*parts_, mean + drawn, mean, by_place);
          })};
}

Data Mechanisms::counterfactual(const Data& rows, const Assignments& held) const {
  const Held by_place = places_of(held, parts_->table, warn_);
  return {columns(), by_slices(values_for(columns(), rows), [&](const at::Tensor& facts) {
            return fixed_point(*parts_, facts, predicted(*parts_, facts), by_place);
          })};
}

}  // namespace abrupt::causal

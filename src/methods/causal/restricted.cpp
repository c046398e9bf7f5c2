#include "methods/causal/restricted.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

namespace abrupt::causal {
namespace {

/// Of f. Where f is almost linear its weight is barely determined, and a large one would magnify its errors.
constexpr double most_weight = 2;

at::Tensor linear_features(const at::Tensor& rows, const Places& places) {
  return at::cat({at::ones({rows.size(0), 1}, at::kDouble), columns_at(rows, places)}, 1);
}

}  // namespace

RestrictedFunction::RestrictedFunction(RowFunction f, const at::Tensor& candidates, const at::Tensor& parents,
                                       const at::Tensor& rows)
    : f_(std::move(f)) {
  Places effects;
  for (int64_t effect = 0; effect < parents.size(0); ++effect) {
    effects.push_back(effect);
    const Places& own = parents_.emplace_back(places_in(parents[effect]));
    if (!own.empty() && !parents[effect].equal(candidates[effect])) imputers_.try_emplace(effect, rows, own);
  }
  const at::Tensor fitted = by_slices(rows, [&](const at::Tensor& some) { return uncorrected(some, effects); });
  for (const int64_t effect : effects) {
    const at::Tensor linear = linear_features(rows, parents_[effect]), of_f = fitted.narrow(1, effect, 1);
    const at::Tensor target = columns_at(rows, {effect});
    const at::Tensor weight_of_f =
        least_squares(at::cat({of_f, linear}, 1), target).slice(0, 0, 1).clamp(0, most_weight);
    weights_.push_back(at::cat({weight_of_f, least_squares(linear, target - weight_of_f * of_f)}).t());
  }
}

at::Tensor RestrictedFunction::uncorrected(const at::Tensor& rows, const Places& effects) const {
  at::Tensor plain;  // f at the rows as they are, which the effects without an imputer share
  std::vector<at::Tensor> columns;
  for (const int64_t effect : effects) {
    if (parents_[effect].empty()) {
      columns.push_back(at::zeros({rows.size(0), 1}, at::kDouble));
    } else if (imputers_.contains(effect)) {
      columns.push_back(columns_at(f_(imputers_.at(effect)(rows)), {effect}));
    } else {
      if (!plain.defined()) plain = f_(rows);
      columns.push_back(columns_at(plain, {effect}));
    }
  }
  return at::cat(columns, 1);
}

at::Tensor RestrictedFunction::operator()(const at::Tensor& rows, const Places& effects) const {
  std::vector<at::Tensor> columns = uncorrected(rows, effects).split(1, 1);
  for (size_t index = 0; index < effects.size(); ++index) {
    const at::Tensor features = at::cat({columns[index], linear_features(rows, parents_[effects[index]])}, 1);
    columns[index] = (features * weights_[effects[index]]).sum(1, true);
  }
  return at::cat(columns, 1);
}

}  // namespace abrupt::causal

#include "methods/causal/edge_test.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cmath>

#include "abrupt/core/random.hpp"

namespace abrupt::causal {
namespace {

/// Of each of the two rounds in which a pair is tested.
constexpr double significance_level = 0.01;
constexpr int64_t permutation_count = 999;

/// The effect and a candidate's two features, less what the null hypothesis's features explain of them.
struct PartialResiduals {
  PartialResiduals(const at::Tensor& effect, const at::Tensor& candidate, const at::Tensor& null_features)
      : freedom(null_features.size(0) - null_features.size(1) - candidate.size(1)) {
    const at::Tensor both = at::cat({effect, candidate}, 1);
    const at::Tensor left = both - null_features.mm(least_squares(null_features, both));
    of_effect = left.slice(1, 0, 1);
    of_candidate = left.slice(1, 1);
  }

  /// The sum of squares that the candidate explains of each column of `targets`.
  at::Tensor explained(const at::Tensor& targets) const {
    return (least_squares(of_candidate, targets) * of_candidate.t().mm(targets)).sum(0);
  }

  /// The logarithm of the F-test's p-value, which has a closed form for two features.
  double log_p() const {
    // Below this variance, what is left of a standardised column is the rounding of fp32.
    const double total = of_effect.square().sum().item<double>() + 1e-12 * static_cast<double>(of_effect.size(0));
    const double share = std::min(explained(of_effect).item<double>() / total, 1.0);
    return freedom > 0 ? std::log1p(-share) * static_cast<double>(freedom) / 2 : 0;
  }

  int64_t freedom;
  at::Tensor of_effect, of_candidate;
};

class EdgeTest {
 public:
  EdgeTest(RowFunction f, at::Tensor candidates, at::Tensor rows)
      : f_(std::move(f)), candidates_(std::move(candidates)), rows_(std::move(rows)), fitted_(f_at(rows_)) {
    for (int64_t cause = 0; cause < rows_.size(1); ++cause)
      without_noise_of_.push_back(f_with(cause, columns_at(fitted_, {cause})));
    Random random(0, "edge test");
    std::vector<at::Tensor> permutations(permutation_count);
    for (at::Tensor& permutation : permutations) permutation = at::tensor(random.permutation(rows_.size(0)));
    permutations_ = at::stack(permutations, 1);
  }

  /// The first round: the candidates that are needed beside all the others.
  Places needed_causes(int64_t effect) const {
    Places all = places_in(candidates_[effect]), needed;
    if (all.empty()) return all;
    const SmoothBasis basis(std::ssize(all) - 1, rows_.size(0));
    for (const int64_t cause : all) {
      Places others = all;
      std::erase(others, cause);
      const at::Tensor of_others = at::cat({basis(columns_at(rows_, others)), columns_at(fitted_, {cause})}, 1);
      const at::Tensor null_features = at::cat({of_others, columns_at(without_noise_of_[cause], {effect})}, 1);
      if (!passes_f_test(effect, residuals(effect, cause, null_features))) continue;
      // The fit may read the candidate as a stand-in for the others. Given what they tell of it, it must still count.
      const at::Tensor imputed = of_others.mm(least_squares(of_others, columns_at(rows_, {cause})));
      const at::Tensor stricter = at::cat({null_features, columns_at(f_with(cause, imputed), {effect})}, 1);
      if (is_significant(effect, residuals(effect, cause, stricter))) needed.push_back(cause);
    }
    return needed;
  }

  /// The second round. Of two candidates that nearly copy each other, neither is needed beside the other. So this gives
  /// the candidate that adds the most to the `causes` found so far, if it adds enough.
  std::optional<int64_t> next_cause(int64_t effect, const Places& causes) const {
    Places others = places_in(candidates_[effect]);
    std::erase_if(others, [&](int64_t place) { return std::ranges::count(causes, place) > 0; });
    if (others.empty()) return std::nullopt;
    at::Tensor null_features = SmoothBasis(std::ssize(causes), rows_.size(0))(columns_at(rows_, causes));
    if (!causes.empty())
      null_features = at::cat({null_features, columns_at(f_at(Imputer(rows_, causes)(rows_)), {effect})}, 1);
    std::vector<std::pair<double, int64_t>> by_p;
    for (const int64_t cause : others) by_p.emplace_back(residuals(effect, cause, null_features).log_p(), cause);
    const int64_t best = std::ranges::min(by_p).second;
    return is_significant(effect, residuals(effect, best, null_features)) ? std::optional(best) : std::nullopt;
  }

 private:
  at::Tensor f_at(const at::Tensor& rows) const { return by_slices(rows, f_); }

  at::Tensor f_with(int64_t place, const at::Tensor& column) const {
    const at::Tensor rows = rows_.clone();
    rows.narrow(1, place, 1).copy_(column);
    return f_at(rows);
  }

  /// A candidate's features are its own cells, and how far its noise moves the fit's prediction of the effect.
  PartialResiduals residuals(int64_t effect, int64_t cause, const at::Tensor& null_features) const {
    const at::Tensor moved = columns_at(fitted_, {effect}) - columns_at(without_noise_of_[cause], {effect});
    return {columns_at(rows_, {effect}), at::cat({columns_at(rows_, {cause}), moved}, 1), null_features};
  }

  /// With Bonferroni's correction for the effect's candidates.
  bool passes_f_test(int64_t effect, const PartialResiduals& partial) const {
    return partial.log_p() <= std::log(significance_level / candidates_[effect].sum().item<double>());
  }

  /// The F-test assumes normal noise, and one outlier in both columns can pass it. Freedman and Lane's permutation test
  /// assumes no distribution, but cannot reach such small p-values.
  bool is_significant(int64_t effect, const PartialResiduals& partial) const {
    if (!passes_f_test(effect, partial)) return false;
    const at::Tensor by_chance = partial.explained(partial.of_effect.take(permutations_));
    const at::Tensor as_large = by_chance >= partial.explained(partial.of_effect) * (1 - 1e-9);
    return as_large.sum().item<double>() + 1 <= significance_level * (permutation_count + 1);
  }

  RowFunction f_;
  at::Tensor candidates_, rows_, fitted_;
  std::vector<at::Tensor> without_noise_of_;  // f, with one column replaced by its own fitted values
  at::Tensor permutations_;                   // [row, permutation]
};

}  // namespace

at::Tensor shown_edges(const RowFunction& f, const at::Tensor& candidates, const at::Tensor& rows) {
  const EdgeTest test(f, candidates, rows);
  at::Tensor edges = at::zeros_like(candidates);
  auto is_edge = edges.accessor<bool, 2>();
  for (int64_t effect = 0; effect < edges.size(0); ++effect) {
    Places causes = test.needed_causes(effect);
    while (const std::optional<int64_t> next = test.next_cause(effect, causes)) causes.push_back(*next);
    for (const int64_t cause : causes) is_edge[effect][cause] = true;
  }
  return edges;
}

}  // namespace abrupt::causal

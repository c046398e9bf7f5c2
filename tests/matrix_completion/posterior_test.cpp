#include "matrix_completion/analyses/posterior.hpp"

#include <cmath>
#include <numeric>

#include "analysis/planted.hpp"
#include "matrix_completion/analyses/matrices.hpp"
#include "matrix_completion/options_json.hpp"

namespace abrupt::test {
namespace {

/// Three entries of a 2 × 2 matrix of rank 2 leave the fourth to the prior. Those of the prior's draws that come near
/// all three are a sample of the posterior, by no method but waiting.
TEST(Posterior, TheMeanIsThatOfRejectionSampling) {
  for (const auto& [distribution, scale] :
       {std::pair{Distribution::uniform, 0.5}, {Distribution::normal, 0.3}, {Distribution::laplace, 0.2}}) {
    const MatrixCompletionOptions task = {.rows = 2, .columns = 2, .distribution = distribution, .scale = scale};
    const std::vector<double> shown = {0.08, 0.06, 0.07, NAN};
    Random random(0, "test");
    std::vector<double> start;
    double count = 0, sum = 0, squares = 0;
    while (count < 1000) {
      const std::vector<double> f = draw_factors(random, task);
      const auto entry = [&](size_t index) {
        return std::inner_product(&f[index / 2 * 2], &f[index / 2 * 2 + 2], &f[4 + index % 2 * 2], 0.0);
      };
      const auto miss = [&](size_t index) { return std::abs(entry(index) - shown[index]); };
      if (std::max({miss(0), miss(1), miss(2)}) > 0.01) continue;
      start = f;
      count += 1;
      sum += entry(3);
      squares += entry(3) * entry(3);
    }
    constexpr int64_t trajectories = 4000;  // worth at least a quarter as many independent draws
    const double mean = sum / count,
                 error = std::sqrt((squares / count - mean * mean) * (1 / count + 4.0 / trajectories));
    ASSERT_GT(mean, 6 * error);  // so that answering 0 fails
    EXPECT_NEAR(analysis::posterior_mean(task, shown, start, random, trajectories)[3], mean, 3 * error) << scale;
  }
}

TEST(Floors, InOneRowNothingCanBeatAnsweringZero) {
  const MatrixCompletionOptions one_row = {.rows = 1, .columns = 8, .rank = 1};
  const Table table = analysis::prepare_floors(one_row, {.size = 64})({copier()});
  const double copying = number(table, {{"method", "model"}}, "loss_masked");
  EXPECT_NEAR(number(table, {{"method", "posterior_mean"}}, "loss_masked"), copying, 1e-6);
  EXPECT_NEAR(number(table, {{"method", "nuclear_norm"}}, "loss_masked"), copying, 1e-6);
}

/// At rank 1, an entry follows from any path of observed ones between its row and its column, but for their rounding.
/// Without a path its sign is unknown.
TEST(Floors, AtRank1TheLeastErrorIsThatOfTheEntriesWithNoPath) {
  const MatrixCompletionOptions task = {.rows = 4, .columns = 4, .rank = 1, .mask_probability = 0.5, .scale = 1.2};
  const Batch batch = fixed_sample(MatrixCompletion(task), 0, "held_out", 128);
  const at::Tensor edges = batch.groups.at("observed").view({-1, 4, 4}).to(at::kDouble);
  at::Tensor paths = edges;
  for (int length = 3; length <= 7; length += 2) paths = paths.bmm(edges.mT()).bmm(edges);
  const double unknowable =
      ((batch.targets.square() * (paths.flatten(1) == 0)).sum() / batch.groups.at("masked").sum()).item<double>();

  const Table table = analysis::prepare_floors(task, {.size = 128})({copier()});
  const double least = number(table, {{"method", "posterior_mean"}}, "loss_masked");
  EXPECT_GT(least, unknowable);
  EXPECT_LT(least, 1.15 * unknowable);  // a path through an entry near 0 says little
  EXPECT_LT(least, number(table, {{"method", "nuclear_norm"}}, "loss_masked"));
}

}  // namespace
}  // namespace abrupt::test

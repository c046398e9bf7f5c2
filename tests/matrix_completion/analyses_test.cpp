#include "abrupt/core/error.hpp"
#include "analysis/planted.hpp"

namespace abrupt::test {
namespace {

TEST(Copying, AModelThatOnlyCopiesHasNoErrorOnAnyInput) {
  const Table table = analysis::copying(copier(), matrix_sample());
  ASSERT_EQ(table.size(), 6);
  for (const Json& row : table) EXPECT_NEAR(row["copy_error"], 0, 1e-12) << row;
  EXPECT_NEAR(number(table, {{"input", "low_rank"}, {"fill", "mask"}}, "output_masked"), 0, 1e-6);
  EXPECT_NEAR(number(table, {{"input", "low_rank"}, {"fill", "0.44"}}, "output_masked"), 0.44, 1e-6);
  EXPECT_NEAR(number(table, {{"input", "full_rank"}, {"fill", "-0.24"}}, "output_masked"), -0.24, 1e-6);
}

TEST(Copying, AModelThatComputesIsAsFarFromItsInputAsItsFormulaSays) {
  const Batch batch = matrix_sample();
  EXPECT_NEAR(number(analysis::copying(row_averager(), batch), {{"input", "low_rank"}, {"fill", "mask"}}, "copy_error"),
              mean_square(shown_row_means(batch) - shown(batch)), 1e-6);
}

TEST(Copying, RefusesABatchOfAnotherTask) {
  const Batch batch = matrix_sample();
  EXPECT_THROW(analysis::copying(copier(), {batch.tokens, batch.targets}), InputError);
}

TEST(Baseline, TheSolverBeatsAModelThatOnlyCopiesOnTheSameMatrices) {
  const Table table = analysis::baseline(copier(), small_matrices, {.size = 64});
  for (const double probability : {0.1, 0.2, 0.3, 0.4, 0.5, 0.6}) {
    const auto of = [&](const char* method, const char* column) {
      return number(table, {{"method", method}, {"mask_probability", probability}}, column);
    };
    EXPECT_NEAR(of("model", "loss"), of("copying", "loss"), 1e-6);
    EXPECT_LT(of("exact", "loss_masked"), of("model", "loss_masked"));
    EXPECT_NEAR(of("exact", "loss_observed"), 0, 1e-9);
    EXPECT_EQ(of("exact", "converged"), 1);
    // The truth and the copy both keep the observed entries, so neither can be under the minimum.
    EXPECT_LT(of("exact", "nuclear_norm"), std::min(of("truth", "nuclear_norm"), of("model", "nuclear_norm")));
  }
  const Batch batch = matrix_sample(64);
  EXPECT_NEAR(number(table, {{"method", "model"}, {"mask_probability", 0.3}}, "loss"),
              mean_square(shown(batch) - batch.targets), 1e-6);
}

TEST(Baseline, ALargerPenaltyTradesFitForNuclearNorm) {
  const Table rows = rows_with(analysis::baseline(copier(), small_matrices, {.size = 16}), {{"method", "penalized"}});
  ASSERT_EQ(rows.size(), 5);
  for (size_t next = 1; next < rows.size(); ++next) {
    EXPECT_GT(rows[next]["penalty"], rows[next - 1]["penalty"]);
    EXPECT_GT(rows[next]["loss_observed"], rows[next - 1]["loss_observed"]);
    EXPECT_LT(rows[next]["nuclear_norm"], rows[next - 1]["nuclear_norm"]);
  }
}

TEST(Baseline, TheExampleShowsOneMatrixFourWays) {
  const Json example = analysis::baseline(copier(), small_matrices, {.size = 16}).back();
  int hidden = 0;
  for (int entry = 0; entry < side * side; ++entry) {
    const auto in = [&](const char* matrix) { return example[matrix][entry / side][entry % side]; };
    if (in("input").is_null()) {
      ++hidden;
      EXPECT_EQ(in("model"), 0);
    } else {
      for (const char* matrix : {"input", "model", "solver"}) EXPECT_EQ(in(matrix), in("truth"));
    }
  }
  EXPECT_GE(hidden, 0.3 * 16);
}

TEST(Baseline, TheErrorIsSplitByTheNumberOfHiddenEntries) {
  const Table table = analysis::baseline(copier(), small_matrices, {.size = 64});
  const Batch batch = matrix_sample(64);
  const at::Tensor hidden = batch.groups.at("masked");
  double entries = 0, solver_errors = 0;
  for (const Json& row : rows_with(table, {{"method", "by_hidden"}})) {
    const at::Tensor chosen = (hidden.sum(1) == row["hidden"].get<int64_t>()).unsqueeze(1) & hidden;
    EXPECT_NEAR(row["model_loss"], mean_square(batch.targets.masked_select(chosen)), 1e-6);
    const double count = row["hidden"].get<double>() * row["matrices"].get<double>();
    entries += count;
    solver_errors += count * row["solver_loss"].get<double>();
  }
  EXPECT_EQ(entries, hidden.sum().item<double>());
  EXPECT_NEAR(solver_errors / entries, number(table, {{"method", "exact"}, {"mask_probability", 0.3}}, "loss_masked"),
              1e-6);
}

TEST(Baseline, MatricesWithNothingObservedAreCompletedWithZeros) {
  MatrixCompletionOptions all_hidden = small_matrices;
  all_hidden.mask_probability = 1;
  const Table table = analysis::baseline(copier(), all_hidden, {.size = 4});
  EXPECT_EQ(number(table, {{"method", "exact"}, {"mask_probability", 1}}, "nuclear_norm"), 0);
  EXPECT_TRUE(cell(table, {{"method", "model"}, {"mask_probability", 1}}, "loss_observed").is_null());
}

TEST(Generalization, AModelThatOnlyCopiesScoresTheFloorOfEachSetting) {
  const Table table = analysis::generalization(copier(), small_matrices);
  const auto expect_floor = [&](const char* setting, int rank, double factor_variance) {
    const Json model = {{"setting", setting}, {"method", "model"}};
    EXPECT_NEAR(number(table, model, "loss_masked"), rank * factor_variance * factor_variance,
                4 * number(table, model, "loss_masked_se"))
        << setting;
  };
  expect_floor("as trained", 2, 1.0 / 3);
  expect_floor("mask_probability 0.6", 2, 1.0 / 3);
  expect_floor("rank 1", 1, 1.0 / 3);
  expect_floor("rank 4", 4, 1.0 / 3);
  expect_floor("rows 3", 2, 1.0 / 3);
  expect_floor("columns 2", 2, 1.0 / 3);
  expect_floor("normal 0.5", 2, 0.25);
  expect_floor("laplace 0.25", 2, 0.125);
  EXPECT_TRUE(rows_with(table, {{"rows", 5}}).empty());  // the model has 16 positions
}

}  // namespace
}  // namespace abrupt::test

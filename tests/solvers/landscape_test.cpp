#include "abrupt/solvers/landscape.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "ops/tuned_fixture.hpp"
#include "solvers/clusters.hpp"
#include "solvers/derivatives.hpp"
#include "support/refusal.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

at::Tensor leaf(int64_t size) { return at::zeros({size}, at::kDouble).requires_grad_(); }

TEST(Curvature, FindsBothEndsTheTraceAndTheDensityOfAPlantedSpectrum) {
  test::Draws draws;
  const at::Tensor values = at::cat({at::linspace(0, 1, 597, at::kDouble), at::tensor({-0.7, 20.0, 50.0})});
  const at::Tensor rotation = std::get<0>(at::linalg_qr(draws.normal({600, 600}).to(at::kDouble))), point = leaf(600);
  const Json found = curvature([&] { return (rotation.mv(point).square() * values).sum() / 2; }, {point});
  EXPECT_NEAR(found["top"], 50, 50e-3);
  EXPECT_NEAR(found["bottom"], -0.7, 0.7e-3);
  EXPECT_TRUE(found["converged"]);
  EXPECT_NEAR(found["trace"], values.sum().item<double>(), 4 * found["trace_se"].get<double>());
  EXPECT_LT(found["trace_se"], 4);  // without the known top eigenvalues taken out it would be 14
  double below_half = 0;
  for (size_t i = 0; i < found["density"]["weights"].size(); ++i) {
    if (found["density"]["eigenvalues"][i] < 0.5) below_half += found["density"]["weights"][i].get<double>();
  }
  EXPECT_NEAR(below_half, 0.5, 0.07);  // one node of the quadrature, and the probes' binomial error
}

TEST(Curvature, IsZeroForALinearLossAndIgnoresAnUnusedParameter) {
  const at::Tensor used = leaf(3), unused = leaf(2);
  const Json flat = curvature([&] { return used.sum(); }, {used, unused});
  EXPECT_EQ(flat["top"], 0);
  EXPECT_EQ(flat["trace"], 0);
  const Json bowl = curvature([&] { return used.square().sum(); }, {used, unused});
  EXPECT_NEAR(bowl["top"], 2, 1e-9);
  EXPECT_NEAR(bowl["bottom"], 0, 1e-9);
  EXPECT_NEAR(bowl["trace"], 6, 1e-9);
  EXPECT_TRUE(test::refuses([&] { curvature([&] { return used * 2; }, {used}); }, "one number"));
  EXPECT_TRUE(test::refuses([&] { curvature([&] { return used.sqrt().sum(); }, {used}); }, "finite"));
}

ABRUPT_DEVICE_SUITE(Sgld);

TEST_P(Sgld, GivesTheClosedFormOfAQuadraticsLearningCoefficient) {
  const at::Tensor values = at::linspace(0, 100, 200, at::kDouble).to(device());
  const at::Tensor point = values.new_zeros({200}).requires_grad_();
  const SgldOptions options = {.step_size = 5e-4, .draws = 600};
  // The offset differs from batch to batch, as a real loss's does.
  const auto loss = [&](int64_t batch) { return (values * point.square()).sum() / 2 + 100 * std::sin(batch); };
  const Json found = learning_coefficient(loss, {point}, options);
  const at::Tensor stiffness = options.nbeta * values + options.localization;
  const at::Tensor terms = options.nbeta * values / (stiffness * (1 - options.step_size * stiffness / 4)) / 2;
  // Each of 1,200 draws is a sum of 200 squares, whose deviation is a tenth of their mean, and some 3 draws are alike.
  EXPECT_NEAR(found["learning_coefficient"].get<double>() / terms.sum().item<double>(), 1, 0.02);
  EXPECT_FALSE(found["negative"]);
  EXPECT_FALSE(point.any().item<bool>());
}

TEST(LearningCoefficient, CalibrationBacksAwayFromStepsThatDivergeOrOvershoot) {
  const at::Tensor point = leaf(300);
  const auto loss = [&](int64_t) { return 500 * point.square().sum() / 2; };  // so ε × 15,100 / 4 is the relative bias
  EXPECT_TRUE(learning_coefficient(loss, {point}, {.step_size = 3e-3, .draws = 400})["diverged"]);
  EXPECT_EQ(calibrate_sgld(loss, {point}, {.chains = 2})["step_size"], 3e-5);  // 13%, and 4% at the next
}

TEST(GradientNoise, IsTheVarianceOfOneExampleOverTheSquaredMean) {
  test::Draws draws;
  const at::Tensor point = leaf(50);
  const auto loss_about = [&](double mean) {
    return [&, mean](int64_t) { return (mean + 2 * draws.normal({8, 50}).to(at::kDouble)).mv(point).mean(); };
  };
  const Json found = gradient_noise(loss_about(0.5), {point}, 8, 256);
  EXPECT_NEAR(found["noise_scale"], 4 / 0.25, 4 * found["noise_scale_se"].get<double>());
  EXPECT_LT(found["noise_scale_se"], 1);
  EXPECT_NEAR(found["noise"], 50 * 4, 10);
  EXPECT_TRUE(gradient_noise(loss_about(0), {point}, 8)["noise_scale"].is_null());
}

TEST(Jacobian, AlongACompleteBasisSumsToTheGradientTimesTheMove) {
  test::Draws draws;
  const at::Tensor inputs = draws.normal({7, 5}), point = draws.normal({5}).requires_grad_(), move = draws.normal({5});
  const solvers::Operator along = solvers::jacobian_of(inputs.mv(point).sin(), {point});
  at::Tensor sum = at::zeros({7});
  for (const at::Tensor& direction : std::get<0>(at::linalg_qr(draws.normal({5, 5}))).unbind()) {
    sum += along(direction) * direction.dot(move);
  }
  EXPECT_TRUE(sum.allclose(inputs.mv(point).cos() * inputs.mv(move), 1e-4, 1e-5));
}

TEST(Clusters, RecoverPlantedGroupsFromTheLargestDown) {
  test::Draws draws;
  const at::Tensor groups = at::tensor({0L, 1L, 2L}).repeat_interleave(at::tensor({90L, 40L, 20L}));
  const solvers::Clusters found =
      solvers::cluster(3 * draws.normal({3, 12}).index_select(0, groups) + draws.normal({150, 12}));
  EXPECT_TRUE(found.labels.equal(groups));
  EXPECT_LT(solvers::cluster(draws.normal({150, 12})).silhouette, 0.25);
  EXPECT_EQ(solvers::cluster(at::zeros({9, 4})).count, 1);
}

}  // namespace
}  // namespace abrupt

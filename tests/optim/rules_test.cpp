#include "optim/rules.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/logspace.h>
#include <ATen/ops/ones.h>

#include "abrupt/core/random.hpp"
#include "optim/swan.hpp"
#include "optim/whitening_keys.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

using test::near;

ABRUPT_DEVICE_SUITE(MatrixRules);

at::Tensor gaussian(int64_t rows, int64_t columns) {
  at::Tensor matrices = at::empty({2, rows, columns});
  Random random(0, "gradient", rows, columns);
  for (float& value : std::span(matrices.data_ptr<float>(), matrices.numel()))
    value = static_cast<float>(random.normal());
  return matrices;
}

Json variants() {
  return Json::parse(R"([
      {"type": "swan"}, {"type": "swan", "row_norm": "standardize"}, {"type": "swan", "row_norm": "none"},
      {"type": "swan", "norm_before_transpose": true}, {"type": "swan", "whiten": false},
      {"type": "swan", "beta": 0.8, "sequential": true},
      {"type": "swan", "whitening": "diagonal", "beta": 0.4}, {"type": "swan", "whitening": "polar_express"},
      {"type": "muon", "whitening": "polar_express"}, {"type": "muon"}, {"type": "muon", "nesterov": false}, {"type": "sinkgd"}])");
}

/// How far a rule's first step, at a rate of 1, lowers each matrix of a stack.
at::Tensor moves(const Json& config, const at::Tensor& gradients, Kernels kernels = Kernels::tuned) {
  Fields fields(config);
  const auto rule = built_in_rules().at(config["type"]).make(fields);
  const at::Tensor weights = gradients.new_zeros(gradients.sizes());
  std::vector<Slot> slots;
  for (int64_t i = 0; i < gradients.size(0); ++i) {
    const Parameter parameter = {"weight", Component::mlp, Role::matrix, 0, weights[i]};
    slots.push_back({parameter, gradients[i].clone(), rule->initial_state(parameter)});
  }
  rule->update(slots, {.learning_rate = 1, .kernels = kernels});
  return -weights;
}

TEST_P(MatrixRules, SwanGivesTheOrthogonalFactorOfAnSvdGivenEnoughIterations) {
  for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
    const at::Tensor wide = gaussian(13, 37);
    const at::Tensor rows = (wide / wide.square().mean(-1, true).sqrt()).to(at::kDouble);
    const auto [left, singular, right] = at::linalg_svd(rows, false);
    const at::Tensor expected = left.matmul(right) * std::sqrt(37);
    const SwanOptions options = {.whitening = {.iterations = 30}};
    EXPECT_TRUE(near(swan_direction(wide.to(device()), options, kernels), expected, 1e-5));
    EXPECT_TRUE(near(swan_direction(wide.mT().contiguous().to(device()), options, kernels), expected.mT(), 1e-5));
  }
}

TEST_P(MatrixRules, MuonKeepsTheSingularVectorsAndTakesEachValueThroughItsQuintic) {
  const at::Tensor wide = gaussian(13, 37), exact = wide.to(at::kDouble);
  auto [left, singular, right] = at::linalg_svd(exact, false);
  singular = singular / singular.square().sum(-1, true).sqrt();
  for (int i = 0; i < 5; ++i) singular = 3.4445 * singular - 4.7750 * singular.pow(3) + 2.0315 * singular.pow(5);
  const at::Tensor expected = (left * singular.unsqueeze(1)).matmul(right);
  for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
    // The slope of five quintics is up to 3.4445⁵, near 500.
    EXPECT_TRUE(near(moves({{"type", "muon"}}, wide.to(device()), kernels), expected, 1e-4));
    EXPECT_TRUE(
        near(moves({{"type", "muon"}}, wide.mT().to(device()), kernels), expected.mT() * std::sqrt(37. / 13), 1e-4));
  }
}

TEST_P(MatrixRules, DiagonalSubstitutionFollowsItsIterationOnTheSquareMatrices) {
  const at::Tensor wide = gaussian(13, 37) * gaussian(13, 1).exp(), exact = wide.to(at::kDouble);
  const at::Tensor x = exact / exact.square().sum({1, 2}, true).sqrt(), identity = at::eye(13, at::kDouble);
  at::Tensor y = x.matmul(x.mT()), z = identity.expand_as(y);
  for (int64_t iterations = 1; iterations <= 4; ++iterations) {
    const at::Tensor of_y = y * identity, of_z = z * identity;
    z = 0.4 * (3 * identity - of_z.matmul(y)).matmul(of_z);
    y = 0.4 * y.matmul(3 * identity - of_z.matmul(of_y));
    const at::Tensor expected = z.matmul(x) / z.matmul(x).square().mean({1, 2}, true).sqrt();
    const Json config = {{"type", "swan"}, {"whitening", "diagonal"}, {"row_norm", "none"}, {"iterations", iterations}};
    for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
      EXPECT_TRUE(near(moves(config, wide.to(device()), kernels), expected, 1e-5)) << iterations;
    }
  }
}

TEST_P(MatrixRules, PolarExpressBringsAThousandthOfTheNormToItsPublishedRange) {
  const auto [left, singular, right] = at::linalg_svd(gaussian(13, 37), false);
  const at::Tensor spread = at::logspace(0, -2.9, 13), wide = (left * spread).matmul(right);  // of norm 1.22
  for (const Kernels kernels : {Kernels::tuned, Kernels::reference}) {
    for (const auto& [iterations, low, high] : {std::tuple(5, 0.84, 1.13), std::tuple(6, 0.993, 1.002)}) {
      const Json config = {{"type", "muon"}, {"whitening", "polar_express"}, {"iterations", iterations}};
      const at::Tensor values = left.mT().matmul(moves(config, wide.to(device()), kernels).cpu()).matmul(right.mT());
      EXPECT_GE(values.diagonal(0, 1, 2).min().item<double>(), low);
      EXPECT_LE(values.diagonal(0, 1, 2).max().item<double>(), high);
    }
  }
}

TEST_P(MatrixRules, SinkGdScalesRowsAndColumnsUntilBothHaveUnitSize) {
  const at::Tensor gradients = gaussian(13, 37) * gaussian(13, 1).exp() * gaussian(1, 37).exp();
  const at::Tensor balanced = moves({{"type", "sinkgd"}, {"iterations", 100}}, gradients.to(device())).cpu();
  EXPECT_TRUE(near(balanced.square().mean(2), at::ones({2, 13}), 1e-5));
  EXPECT_TRUE(near(balanced.square().mean(1), at::ones({2, 37}), 1e-5));
  const at::Tensor factors = balanced / gradients;  // a row's times a column's
  const at::Tensor first_column = factors.narrow(2, 0, 1);
  EXPECT_TRUE(near(first_column * factors.narrow(1, 0, 1) / first_column.narrow(1, 0, 1), factors, 1e-5));
}

TEST_P(MatrixRules, DoNotDependOnTheGradientsScale) {
  const at::Tensor gradients = gaussian(19, 7).to(device());
  for (const Json& rule : variants()) {
    const at::Tensor expected = moves(rule, gradients);
    if (rule["type"] != "muon") {
      EXPECT_NEAR(expected.square().mean().item<double>(), 1, 1e-5) << rule;
    }
    for (const double scale : {1e-20, 1e20}) {
      EXPECT_TRUE(near(moves(rule, gradients * scale), expected, 1e-4)) << rule << " at " << scale;
    }
  }
}

TEST_P(MatrixRules, MoveAMatrixAloneAsTheyDoAmongOthers) {
  const at::Tensor gradients = gaussian(19, 7).to(device());
  for (const Json& rule : variants()) {
    EXPECT_TRUE(near(moves(rule, gradients.narrow(0, 1, 1)), moves(rule, gradients).narrow(0, 1, 1), 1e-4)) << rule;
  }
}

TEST_P(MatrixRules, AreFiniteForDegenerateGradientsAndZeroForNone) {
  const at::Tensor with_zeros = gaussian(16, 24);
  with_zeros.select(1, 3).zero_();
  with_zeros.select(2, 5).zero_();
  for (Json rule : variants()) {
    Whitening whitening = {.beta = rule.value("beta", 0.5), .sequential = rule.value("sequential", false)};
    if (rule.value("whitening", "") == "diagonal") whitening.method = WhiteningMethod::diagonal;
    for (const int64_t iterations : {std::min<int64_t>(10, most_iterations(whitening)), most_iterations(whitening)}) {
      rule["iterations"] = iterations;
      for (const at::Tensor& gradients :
           {with_zeros, gaussian(16, 1).matmul(gaussian(1, 24)), at::ones({2, 16, 16}), gaussian(1, 1)}) {
        EXPECT_TRUE(moves(rule, gradients.to(device())).isfinite().all().item<bool>()) << rule << gradients.sizes();
      }
    }
    EXPECT_FALSE(moves(rule, with_zeros.to(device()) * 0).any().item<bool>()) << rule;
  }
}

}  // namespace
}  // namespace abrupt

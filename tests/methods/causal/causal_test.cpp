#include "abrupt/methods/causal/causal.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <gtest/gtest.h>

#include "abrupt/model/inference.hpp"
#include "methods/causal/models/pair_statistics.hpp"
#include "solvers/derivatives.hpp"
#include "support/refusal.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

ABRUPT_DEVICE_SUITE(CausalModels);

Experiment small_causal(const Json& task, Json model) {
  model.update({{"width", 10}, {"layers", 2}});
  if (model.value("input", "") != "pairs") model.update({{"heads", 3}, {"head_width", 4}, {"mlp_width", 7}});
  return parse_experiment(
      {{"task", task}, {"model", model}, {"optimizer", {{"type", "adam"}}}, {"train", {{"eval_size", 5}}}});
}

/// bool [output, input]: whether that output moves with that cell, in any row.
at::Tensor dependence(const Model& model, const Batch& batch, const Hooks& hooks = {}) {
  const auto function = [&](const at::Tensor& rows) {
    return model.forward({{}, rows.unsqueeze(2), batch.attention_mask}, hooks).squeeze(2);
  };
  return solvers::mean_absolute_jacobian(function, batch.features.squeeze(2)) != 0;
}

TEST_P(CausalModels, FipReadsJustTheEarlierVariablesOrTheParents) {
  const causal::Generated made = causal::generate({.variables = 6}, 100, 0);
  for (const std::string given : {"order", "graph"}) {
    const Experiment experiment = small_causal(
        {{"type", "random_causal_table"}, {"variables", 6}, {"rows", 100}, {"given", given}}, {{"type", "fip"}});
    Model model = make_model(experiment, {device()});
    model.initialize(0);
    const Batch batch = evaluation_data(experiment);
    const auto rank = [&](const std::string& name) { return std::ranges::find(made.order, name); };
    const Hooks flat = to_hooks({uniform("blocks.*.attn.hook_pattern")}, model, batch.inputs());
    for (const at::Tensor& reads : {dependence(model, batch), dependence(model, batch, flat)}) {
      for (int64_t effect = 0; effect < 6; ++effect) {
        for (int64_t cause = 0; cause < 6; ++cause) {
          const std::pair edge(made.data.columns[cause], made.data.columns[effect]);
          const bool may =
              given == "order" ? rank(edge.first) < rank(edge.second) : std::ranges::count(made.edges, edge) == 1;
          EXPECT_EQ(reads[effect][cause].item<bool>(), may) << given << " " << cause << " " << effect;
        }
      }
    }
  }
}

Json small_cond_fip(bool refit) {
  return {{"type", "cond_fip"}, {"refit", refit}, {"encoder", {{"width", 8}, {"layers", 1}, {"readout_width", 4}}}};
}

TEST_P(CausalModels, CondFipReadsJustTheParentsInAQuery) {
  for (const bool refit : {false, true}) {
    const Experiment experiment = small_causal(
        {{"type", "causal_mechanisms"}, {"variables", 6}, {"samples", 9}, {"queries", 1}}, small_cond_fip(refit));
    Model model = make_model(experiment, {device()});
    model.initialize(0);
    const Batch batch = evaluation_data(experiment);
    const auto function = [&](const at::Tensor& row) {
      const at::Tensor features = batch.features.slice(0, 0, 1).select_scatter(row, 2, 9);
      return model.forward({{}, features, batch.attention_mask.slice(0, 0, 1)}).squeeze(2);
    };
    const at::Tensor slopes = solvers::mean_absolute_jacobian(function, batch.features.slice(0, 0, 1).select(2, 9));
    EXPECT_TRUE((slopes != 0).equal(batch.attention_mask[0])) << refit;
  }
}

TEST_P(CausalModels, APairsGainIsWhatARegressionLosesWithoutThatRegressor) {
  constexpr int64_t variables = 4, rows = 300, additive_gain = 100, linear_gain = 101;
  const auto standardized = [](const at::Tensor& values) {
    return (values - values.mean(-1, true)) / values.std(-1, /*unbiased=*/false, true);
  };
  const at::Tensor x =
      standardized(causal::generate({.variables = variables, .mechanisms = causal::MechanismKind::fourier}, rows, 0)
                       .data.values.t());
  const at::Tensor statistics = causal::pair_statistics(x.unsqueeze(0).to(device()))[0].cpu();
  const at::Tensor basis =
      standardized(at::stack({x, (x - 1.3).tanh(), (1.3 * x).tanh(), (x + 1.3).tanh(), (x * x + 1).sqrt()}, 1));
  const at::Tensor correlations = x.mm(x.t()) / rows, precision = correlations.inverse();
  const double squared_partial = (precision[0][1].square() / precision[0][0] / precision[1][1]).item<double>();
  EXPECT_NEAR(statistics[0][1][linear_gain].sinh().item<double>() / 50, -std::log(1 - squared_partial), 1e-3);

  // Variable 0 on the variables from `first` on: the penalized loss, and the plain one.
  const auto losses = [&](int64_t first) {
    const at::Tensor features = basis.slice(0, first).flatten(0, 1);
    const at::Tensor ridge = (at::tensor({0.0, 3e-4, 3e-4, 3e-4, 3e-4}) + 1e-6).repeat({variables - first});
    const at::Tensor weights = (features.mm(features.t()) / rows + ridge.diag()).inverse().mv(features.mv(x[0]) / rows);
    const auto plain = (x[0] - weights.matmul(features)).square().mean().item<double>();
    return std::pair(plain + (ridge * weights.square()).sum().item<double>(), plain);
  };
  const double expected = std::log1p((losses(2).first - losses(1).first) / losses(1).second);
  EXPECT_NEAR(statistics[0][1][additive_gain].sinh().item<double>() / 50, expected, 0.01 * expected);
}

TEST_P(CausalModels, EveryHookPointIsReachedAndChangesNothingByBeingRead) {
  const Json tables = {{"variables", 4}, {"samples", 6}};
  const auto with = [](Json task, const Json& more) {
    task.update(more);
    return task;
  };
  for (const Experiment& experiment :
       {small_causal({{"type", "random_causal_table"}, {"variables", 4}, {"rows", 100}}, {{"type", "fip"}}),
        small_causal(with(tables, {{"type", "causal_order"}}), {{"type", "order_model"}}),
        small_causal(with(tables, {{"type", "causal_order"}}), {{"type", "order_model"}, {"input", "pairs"}}),
        small_causal(with(tables, {{"type", "causal_mechanisms"}, {"queries", 3}}), small_cond_fip(false)),
        small_causal(with(tables, {{"type", "causal_mechanisms"}, {"queries", 3}}), small_cond_fip(true))}) {
    Model model = make_model(experiment, {device()});
    model.initialize(0);
    const Inputs inputs = evaluation_data(experiment).inputs();
    std::vector<std::string> seen;
    const auto look = [&](const at::Tensor& activation, const std::string& name) {
      seen.push_back(name);
      EXPECT_EQ(activation.size(0), 5) << name;
      return activation;
    };
    EXPECT_TRUE(test::near(predict(model, inputs, {{"*", look}}), predict(model, inputs), 1e-5));
    EXPECT_EQ(seen, model.hook_names());
  }
}

TEST_P(CausalModels, AProgramFitsATableAndAsksWhatIf) {
  const test::Scratch scratch;
  const causal::Generated made = causal::generate({.variables = 3}, 200, 0);
  const auto run = causal::fit(made.data, scratch / "fit",
                               {.order = made.order, .overrides = {"train.steps=5", "device=" + GetParam()}});
  const causal::Mechanisms mechanisms(run);
  EXPECT_TRUE(mechanisms.counterfactual(made.data, {}).values.equal(made.data.values));
  EXPECT_TRUE(test::near(mechanisms.predict(made.data).values + mechanisms.noise().values, made.data.values, 1e-12));
  const auto seen = made.data.values[0][1].item<double>();
  EXPECT_TRUE((mechanisms.sample(7, {{"x1", seen}}).values.select(1, 1) == seen).all().item<bool>());
  EXPECT_TRUE(test::refuses([&] { mechanisms.sample(7, {{"x7", 0}}); }, "no column \"x7\""));
}

TEST(CausalConfigs, AModelIsRefusedOnATaskOfAnotherKind) {
  EXPECT_TRUE(test::refuses([] { small_causal({{"type", "matrix_completion"}}, {{"type", "fip"}}); }, "causal_table"));
  EXPECT_TRUE(
      test::refuses([] { small_causal({{"type", "causal_mechanisms"}}, {{"type", "cond_fip"}}); }, "task.queries"));
}

}  // namespace
}  // namespace abrupt

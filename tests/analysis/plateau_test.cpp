#include <ATen/ops/eye.h>
#include <ATen/ops/ones.h>

#include "analysis/mechanisms/patching.hpp"
#include "analysis/planted.hpp"
#include "analysis/weights/connectivity.hpp"
#include "signals/signatures.hpp"
#include "support/tiny.hpp"

namespace abrupt::test {
namespace {

double mean_of(const at::Tensor& values) { return values.mean().item<double>(); }

Experiment markov_experiment() {
  return tiny_experiment({R"(task={"type": "markov_chain", "states": 6, "length": 8})",
                          R"(model={"type": "gpt2", "width": 40, "layers": 2, "heads": 1, "norm": "rms_norm",
                                    "norm_epsilon": 1e12, "tied_readout": false})"});
}

/// Layer 0 copies the previous token, and layer 1 looks for the query's own token among those copies.
Model induction_circuit() {
  constexpr int64_t token = 0, place = 6, previous = 14;
  Model model = make_model(markov_experiment());
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.component == Component::norms) parameter.value.fill_(1e6);
  }
  const auto wire = [&](const std::string& map, int64_t row, int64_t column, int64_t count, double gain) {
    model.parameter(map + ".weight").value.narrow(0, row, count).narrow(1, column, count).copy_(gain * at::eye(count));
  };
  wire("embed", 0, token, 6, 1);
  wire("pos_embed", 0, place, 8, 1);
  wire("blocks.0.attn.query", 0, place + 1, 7, 20);
  wire("blocks.0.attn.key", 0, place, 7, 20);
  wire("blocks.0.attn.value", 0, token, 6, 1);
  wire("blocks.0.attn.output", previous, 0, 6, 1);
  wire("blocks.1.attn.query", 0, token, 6, 20);
  wire("blocks.1.attn.key", 0, previous, 6, 20);
  model.parameter("blocks.1.attn.query.bias").value[7].fill_(20);  // position 0 has no previous token
  model.parameter("blocks.1.attn.key.weight").value[7][place].fill_(-40);
  return model;
}

TEST(Signatures, ScoreAHandWiredInductionCircuit) {
  const auto layers = signals::head_scores(induction_circuit(), evaluation_data(markov_experiment()));
  EXPECT_NEAR(mean_of(layers[0].at("previous_token")), 1, 1e-5);
  EXPECT_NEAR(mean_of(layers[0].at("induction")), 0, 1e-5);
  EXPECT_NEAR(mean_of(layers[1].at("induction")), 1, 1e-5);
  EXPECT_NEAR(mean_of(layers[1].at("duplicate_token")), 0, 1e-5);
  EXPECT_NEAR(mean_of(layers[1].at("induction_chance")), (1 / 5. + 1 / 6. + 1 / 7. + 1 / 8.) / 4, 1e-6);
}

TEST(Signatures, AModelThatAlwaysAnswersAlikeRepeatsItself) {
  const Batch batch = evaluation_data(markov_experiment());
  const auto found = signals::plateau_signatures(induction_circuit(), *make_task(markov_experiment()), batch);
  EXPECT_EQ(mean_of(found.at("repetition")), 1);
  const at::Tensor repeats = batch.targets.slice(1, 1) == batch.targets.slice(1, 0, -1);
  EXPECT_NEAR(mean_of(found.at("target_repetition")), mean_square(repeats), 1e-6);
}

TEST(Signatures, AttentionProgressIsTheMeanShareOfAllHeads) {
  const auto found = signals::plateau_signatures(row_averager(), MatrixCompletion(small_matrices), matrix_sample());
  // Two heads give 3/4 to the rest of a row or a column. The others are blind to both, which hold 6 of 16 keys.
  EXPECT_NEAR(mean_of(found.at("attention_progress")), (2 * 3 / 4. + 2 * 6 / 16.) / 4, 1e-5);
  EXPECT_NEAR(mean_of(found.at("attention_progress_chance")), 6 / 16., 1e-6);
}

TEST(Signatures, CollapseIsOneForParallelStatesAndZeroForOrthogonalOnes) {
  const at::Tensor all = at::ones({1, 5}, at::kBool), lengths = at::arange(1, 6).view({1, 5, 1});
  EXPECT_NEAR(mean_of(signals::mean_cosines(lengths * at::ones({1, 5, 3}), all)), 1, 1e-12);
  EXPECT_NEAR(mean_of(signals::mean_cosines(lengths * at::eye(5), all)), 0, 1e-12);
}

TEST(Attribution, IsRealPatchingScaledTowardsZero) {
  const Model model = tiny_model(c10::kCPU);
  const Batch batch = evaluation_data(tiny_experiment());
  const Table table = analysis::attribute(model, batch, make_task(tiny_experiment())->counterfactual(batch), 0.01);
  ASSERT_EQ(table.size(), 6);
  double largest = 0;
  for (const Json& row : table) largest = std::max(largest, std::abs(row["attribution"].get<double>()));
  EXPECT_GT(largest, 1e-3);
  for (const Json& row : table) EXPECT_NEAR(row["attribution"], row["patching"], 0.05 * largest);
}

TEST(Connectivity, HasNoBarrierOnAConvexLossAndOneBetweenMirroredModels) {
  const Batch batch = matrix_sample();
  const Model doubled = copier(), mirrored = copier();
  doubled.parameter("readout.weight").value.mul_(2);
  EXPECT_EQ(number(analysis::connect(copier(), doubled, batch), {{"scope", "barrier"}}, "barrier"), 0);
  for (const char* name : {"embed.weight", "readout.weight"}) mirrored.parameter(name).value.neg_();
  // Half-way it answers 0, and so also misses what it is shown.
  EXPECT_NEAR(number(analysis::connect(copier(), mirrored, batch), {{"scope", "barrier"}}, "barrier"),
              mean_square(shown(batch)), 1e-5);
}

}  // namespace
}  // namespace abrupt::test

#include "analysis/weights/matching.hpp"

#include "abrupt/model/inference.hpp"
#include "analysis/planted.hpp"
#include "support/tiny.hpp"

namespace abrupt::test {
namespace {

/// With biases and norms that differ from entry to entry, so that misplacing one shows.
Model varied_model(const Experiment& experiment, uint64_t seed) {
  Model model = make_model(experiment);
  model.initialize(seed);
  Random random(seed, "vectors");
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.role != Role::vector) continue;
    for (const at::Tensor& entry : parameter.value.unbind()) entry.add_(0.2 * random.normal());
  }
  return model;
}

TEST(Matching, KeepsTheFunctionAndUndoesAReordering) {
  for (const char* form :
       {R"("type": "bert", "causal": true, "readout_transform": true, "tied_readout": true)",
        R"("type": "gpt2", "key_heads": 2)", R"("type": "qwen3")", R"("type": "olmo2", "key_heads": 2)"}) {
    SCOPED_TRACE(form);
    const Experiment experiment = tiny_experiment(
        {R"(task={"type": "markov_chain", "states": 6, "length": 8})",
         detail::concat("model={", form, R"(, "width": 24, "layers": 2, "heads": 4, "init_std": 0.2})")});
    const Batch batch = evaluation_data(experiment);
    const Model model = varied_model(experiment, 0);
    const Model reordered = analysis::match_units(varied_model(experiment, 1), model, batch).model;
    EXPECT_TRUE(predict(reordered, batch.inputs()).allclose(predict(model, batch.inputs()), 1e-4, 1e-4));
    EXPECT_FALSE(reordered.parameter("embed.weight").value.equal(model.parameter("embed.weight").value));

    for (const auto& [name, value] : analysis::match_units(model, reordered, batch).model.weights())
      EXPECT_TRUE(value.equal(model.parameter(name).value)) << name;
  }
}

}  // namespace
}  // namespace abrupt::test

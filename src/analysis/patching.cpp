#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include <string>
#include <vector>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/model/inference.hpp"
#include "analysis/batches.hpp"
#include "analysis/columns.hpp"
#include "analysis/states.hpp"

namespace abrupt::analysis {
namespace {

constexpr const char* every_layer = "blocks.*.attn.hook_z";

struct Patch {
  Json labels;
  std::string pattern;                ///< empty: patch nothing
  std::vector<at::Tensor> outputs{};  ///< a slice each
};

}  // namespace

Table patching(const Transformer& model, const Batch& batch) {
  std::vector<Patch> patches = {{{{"scope", "none"}, {"layer", nullptr}}, ""}};
  for (int64_t layer = 0; layer < model.options().layers; ++layer) {
    patches.push_back({{{"scope", "layer"}, {"layer", layer}}, block_hook(layer, "attn.hook_z")});
  }
  patches.push_back({{{"scope", "all"}, {"layer", nullptr}}, every_layer});

  const at::NoGradGuard no_gradients;
  for (const auto& slice : slices(model, batch)) {
    const auto negated = MatrixCompletion::encode(-slice.targets, hidden_entries(slice));
    const auto donor = record(model, slice.tokens, {every_layer});
    const auto from_donor = [&](const at::Tensor&, const std::string& name) { return donor.at(name); };
    for (auto& [labels, pattern, outputs] : patches) {
      Hooks hooks;
      if (!pattern.empty()) hooks.push_back({pattern, from_donor});
      outputs.push_back(model.forward(negated.tokens, hooks));
    }
  }

  Table table;
  for (const auto& patch : patches) {
    const auto output = at::cat(patch.outputs).squeeze(2).cpu();
    Json row = patch.labels;
    add_by_group(row, "loss", (output + batch.targets).square(), batch);
    add_by_group(row, "donor_loss", (output - batch.targets).square(), batch);
    add_by_group(row, "slope", output * batch.targets, batch, batch.targets.square());
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace abrupt::analysis

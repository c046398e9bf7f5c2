#include "analysis/mechanisms/patching.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "abrupt/model/inference.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "analysis/columns.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

struct Patch {
  Json labels;
  std::vector<std::string> points;
  std::vector<at::Tensor> losses{}, donor_losses{};  ///< a slice each
};

/// Both ways of saying which answer the outputs lean to follow from the two losses.
Json patch_row(const Patch& patch, const Batch& donor, const Batch& counterfactual) {
  const auto losses = at::cat(patch.losses).cpu(), donor_losses = at::cat(patch.donor_losses).cpu();
  const auto leaning = losses.to(at::kDouble) - donor_losses;
  Json row = patch.labels;
  add_like_loss(row, "loss", losses, counterfactual);
  add_like_loss(row, "donor_loss", donor_losses, donor);

  const at::Tensor distances = squared_errors(donor.targets, counterfactual.targets);
  const at::Tensor counted = (distances > 0) & counted_positions(donor) & counted_positions(counterfactual);
  if (donor.loss == Loss::cross_entropy) {
    add_by_group(row, "logit_difference", leaning * counted, donor, counted);
  } else {
    add_by_group(row, "slope", leaning * counted, donor, distances * counted);
  }
  return row;
}

}  // namespace

void require_same_shape(const Batch& donor, const Batch& counterfactual) {
  if (counterfactual.targets.sizes() != donor.targets.sizes()) {
    throw Error("the task's counterfactual must have the batch's shape, ", donor.targets.sizes());
  }
}

std::string lacks_patch_points(const Subject& subject) {
  return subject.final_model.architecture().patch_points().empty()
             ? "it needs a model with hook points; for a PyTorch module, declare blocks in register_model"
             : "";
}

Table patch_into(const Model& model, const Batch& donor, const Batch& counterfactual) {
  require_same_shape(donor, counterfactual);
  const auto points = model.architecture().patch_points();
  std::vector<Patch> patches = {{{{"scope", "none"}, {"layer", nullptr}, {"hook", nullptr}}, {}}};
  for (size_t layer = 0; layer < points.size(); ++layer) {
    patches.push_back({{{"scope", "layer"}, {"layer", layer}, {"hook", points[layer]}}, {points[layer]}});
  }
  patches.push_back({{{"scope", "all"}, {"layer", nullptr}, {"hook", nullptr}}, points});

  const auto donors = batch_slices(model, donor), counterfactuals = batch_slices(model, counterfactual);
  for (size_t slice = 0; slice < donors.size(); ++slice) {
    const auto activations = record(model, donors[slice].inputs(), points);
    const auto from_donor = [&](const at::Tensor&, const std::string& name) { return activations.at(name); };
    for (Patch& patch : patches) {
      Hooks hooks;
      for (const std::string& point : patch.points) hooks.push_back({point, from_donor});
      const auto outputs = predict(model, counterfactuals[slice].inputs(), hooks);
      patch.losses.push_back(target_losses(outputs, counterfactuals[slice], model.compute().kernels));
      patch.donor_losses.push_back(target_losses(outputs, donors[slice], model.compute().kernels));
    }
  }

  Table table;
  for (const Patch& patch : patches) table.push_back(patch_row(patch, donor, counterfactual));
  return table;
}

Analysis patching_analysis() {
  const auto prepare = [](const Subject& subject) {
    const Batch batch = subject.data();
    return with(patch_into, batch, task_of(subject)->counterfactual(batch));
  };
  return {.prepare = prepare, .why_not_applicable = lacks_patch_points, .operations = forward_passes(16)};
}

}  // namespace abrupt::analysis

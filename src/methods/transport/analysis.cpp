#include "abrupt/solvers/transport.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cdist.h>

#include <cmath>

#include "abrupt/model/inference.hpp"
#include "analysis/built_in.hpp"
#include "analysis/weights/matching.hpp"
#include "run/measuring.hpp"
#include "solvers/assignment.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

constexpr int64_t transported_points = 512;

/// A plan of low rank has a cost even between equal clouds, so the mean of those two costs is taken off.
double debiased(const at::Tensor& from, const at::Tensor& to, double alpha) {
  const auto objective = [&](const at::Tensor& source, const at::Tensor& target) {
    return low_rank_transport({source}, {target}, {.rank = 8, .alpha = alpha, .steps = 100}).objective;
  };
  return std::sqrt(std::max(objective(from, to) - (objective(from, from) + objective(to, to)) / 2, 0.0));
}

/// In units of the clouds' root mean square distance from their own centres.
Json cloud_distances(const at::Tensor& left, const at::Tensor& right) {
  const auto spread = [](const at::Tensor& points) { return (points - points.mean(0)).square().sum(1).mean(); };
  const at::Tensor unit = ((spread(left) + spread(right)) / 2).sqrt().clamp_min(1e-30);
  const at::Tensor from = left / unit, to = right / unit, costs = at::cdist(from, to, 2, /*compute_mode=*/2).cpu();
  const auto rms = [](const at::Tensor& distances) { return distances.square().mean().sqrt().item<double>(); };
  return {{"paired", rms(costs.diagonal())},
          {"wasserstein", rms(costs.gather(1, solvers::assignment(costs.square()).unsqueeze(1)))},
          {"bottleneck", bottleneck_transport(costs).cost},
          {"low_rank", debiased(from, to, 1)},
          {"gromov_wasserstein", debiased(from, to, 0)}};
}

Table layer_distances(const Model& model, const Model& other, const Batch& batch) {
  const Inputs inputs = sequences(batch, 0, 1 + 8 * transported_points / batch.targets.size(1)).inputs();
  Random random(0, "analysis/transport");
  const at::Tensor chosen = shuffled(inputs.size() * inputs.length(), random).slice(0, 0, transported_points);
  const std::vector<std::string> points = model.architecture().state_points();
  const Activations own = record(model, inputs, points), theirs = record(other, inputs, points);
  Table table;
  for (size_t layer = 0; layer < points.size(); ++layer) {
    const auto cloud = [&](const Activations& states) {
      const at::Tensor& state = states.at(points[layer]);
      return state.flatten(0, 1).index_select(0, chosen.to(state.device()));
    };
    const at::Tensor left = cloud(own), right = cloud(theirs);
    if (left.sizes() != right.sizes()) throw InputError("the two models' states have different widths");
    Json& row = table.emplace_back(Json{{"scope", "states"}, {"layer", layer}, {"hook", points[layer]}});
    if ((left.sum() + right.sum()).isfinite().item<bool>()) row.update(cloud_distances(left, right));
  }
  return table;
}

std::vector<Figure> transport_figures() {
  return {{.title = "Movement of each layer's states",
           .caption = "The Wasserstein distance to the checkpoint before, or to the other run, in units of the states' "
                      "own spread.",
           .y = {"wasserstein"},
           .series = "layer",
           .where = {{"scope", "states"}}},
          {.title = "Kinds of distance",
           .caption = "Paired follows each token. The bottleneck is the furthest that any must go, and "
                      "Gromov-Wasserstein ignores rotations and shifts.",
           .y = {"paired", "wasserstein", "bottleneck", "low_rank", "gromov_wasserstein"},
           .menu = "layer",
           .where = {{"scope", "states"}}},
          {.title = "Likeness of matched units",
           .caption = "The mean correlation of each layer's neurons with their matches in the other run.",
           .y = {"correlation"},
           .series = "layer",
           .where = {{"scope", "neurons"}}},
          {.title = "Likeness of matched heads",
           .caption = "The correlation of each head's pattern with that of its match in the other run.",
           .y = {"correlation"},
           .series = "head",
           .menu = "layer",
           .where = {{"scope", "head"}}}};
}

}  // namespace

Analysis transport_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    return [subject, batch = subject.data()](const ModelAtStep& model) {
      const int64_t step = model.step;
      const Run& run = subject.other ? *subject.other : subject.run;
      const int64_t other_step = run.checkpoint_before(subject.other ? step : step - 1);
      if (!subject.other && other_step == step) return Table();
      Matching other = {subject.other ? analysed_model(run, other_step, model.compute()) : subject.model_at(other_step),
                        {}};
      if (subject.other && can_match_units(model, other.model)) other = match_units(model, other.model, batch);
      Table table = layer_distances(model, other.model, batch);
      table.insert(table.end(), other.rows.begin(), other.rows.end());
      for (Json& row : table) row.update({{"other", run.name()}, {"other_step", other_step}});
      return table;
    };
  };
  const auto why_not_applicable = [](const Subject& subject) {
    const bool is_alone = !subject.other && subject.run.checkpoints().size() < 2;
    return is_alone ? "it needs two checkpoints, or another run to compare with" : lacks_states(subject);
  };
  return {.prepare = prepare,
          .why_not_applicable = why_not_applicable,
          .figures = transport_figures(),
          .on_request = true,
          .uses_all_checkpoints = true,
          .uses_other_run = true};
}

}  // namespace abrupt::analysis

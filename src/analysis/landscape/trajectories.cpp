#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <span>

#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "signals/objective.hpp"
#include "solvers/clusters.hpp"
#include "tasks/answers.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

constexpr int64_t most_directions = 6;

using RowsByStep = std::map<int64_t, Table>;

/// The targets of a batch that count in its loss.
struct Targets {
  explicit Targets(const Batch& whole) : batch(whole), counted(counted_positions(whole)) {
    batch.prompt_length = 0;  // a loss needs no decoding
    weights = whole.weights.defined() ? of(whole.weights) : of(counted);
  }

  at::Tensor of(const at::Tensor& values) const { return values.detach().cpu().masked_select(counted).to(at::kDouble); }

  Batch batch;
  at::Tensor counted, weights;
};

/// Clusters `curves` [target, checkpoint], and gives each checkpoint a row with the mean of each cluster under `name`.
solvers::Clusters add_cluster_rows(RowsByStep& rows, const std::vector<int64_t>& steps, const Json& labels,
                                   const std::string& name, const at::Tensor& curves, const at::Tensor& compared) {
  solvers::Clusters clusters = solvers::cluster(compared);
  for (int64_t cluster = 0; cluster < clusters.count; ++cluster) {
    const at::Tensor members = curves.index_select(0, (clusters.labels == cluster).nonzero().squeeze(1));
    for (size_t index = 0; index < steps.size(); ++index) {
      Json& row = rows[steps[index]].emplace_back(labels);
      row.update({{"cluster", cluster}, {"targets", members.size(0)}, {"silhouette", clusters.silhouette}});
      add_mean(row, name, members.select(1, static_cast<int64_t>(index)));
    }
  }
  return clusters;
}

Json drop_steps(const std::vector<int64_t>& steps, const at::Tensor& curves) {
  Json found = Json::array();
  for (const at::Tensor& curve : curves.contiguous().unbind()) {
    const std::span values(curve.const_data_ptr<double>(), steps.size());
    const std::vector<Drop> drops = find_drops({"loss", steps, {values.begin(), values.end()}});
    const auto height = [](const Drop& drop) { return drop.before - drop.after; };
    found.push_back(drops.empty() ? Json() : Json(std::ranges::max(drops, {}, height).step));
  }
  return found;
}

void add_loss_rows(RowsByStep& rows, const Subject& subject, const std::vector<int64_t>& steps,
                   const Targets& targets) {
  std::vector<at::Tensor> columns;
  for (const int64_t step : steps) {
    const Model model = subject.model_at(step);
    const at::Tensor& losses = columns.emplace_back(targets.of(answer(model, targets.batch, {}).losses));
    rows[step].push_back({{"scope", "targets"},
                          {"loss", (losses.dot(targets.weights) / targets.weights.sum()).item<double>()},
                          {"losses", rounded(losses, 6)}});
  }
  const at::Tensor curves = at::stack(columns, 1), places = targets.counted.nonzero();
  // A few large losses would otherwise decide the clusters.
  const auto clusters =
      add_cluster_rows(rows, steps, {{"scope", "cluster"}}, "loss", curves, curves.clamp_min(0).sqrt());
  rows[steps.back()].front().update({{"example", integers(places.select(1, 0))},
                                     {"position", integers(places.select(1, 1))},
                                     {"drop_step", drop_steps(steps, curves)},
                                     {"clusters", integers(clusters.labels)}});
}

/// [direction, parameter]: the Hessian's top eigenvector at some checkpoints, each orthogonal to the earlier ones.
at::Tensor polca_basis(const Subject& subject, const std::vector<int64_t>& steps, const Batch& batch) {
  const int64_t count = std::min(most_directions, std::ssize(steps));
  at::Tensor basis;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t step = steps[index * (std::ssize(steps) - 1) / (count - 1)];
    const signals::Objective objective(subject.model_at(step), subject.experiment(), Kernels::reference);
    const solvers::Operator hessian = objective.hessian(batch);
    const at::Tensor like = solvers::flat(objective.values());
    if (!basis.defined()) basis = like.new_empty({0, like.numel()});
    const auto outside = [&](const at::Tensor& vector) { return vector - basis.mv(vector).matmul(basis); };
    const auto product = [&](const at::Tensor& vector) { return outside(hessian(outside(vector))); };
    const at::Tensor top = outside(solvers::top_of(product, like, {.steps = 40, .tolerance = 0.01}).vector(-1));
    if (top.norm().item<double>() > 0.5) basis = at::cat({basis, (top / top.norm()).unsqueeze(0)});
  }
  return basis;
}

/// POLCA: each target's change in loss from moving along each direction, summed by the trapezoid rule.
void add_direction_rows(RowsByStep& rows, const Subject& subject, const std::vector<int64_t>& steps,
                        const Targets& targets) {
  const at::Tensor basis = polca_basis(subject, steps, targets.batch);
  if (basis.size(0) == 0) return;
  std::vector<at::Tensor> slopes, places;  // for each checkpoint, [direction, target] and [direction, 1]
  for (const int64_t step : steps) {
    const signals::Objective objective(subject.model_at(step), subject.experiment(), Kernels::reference);
    const solvers::Operator jacobian = solvers::jacobian_of(objective.losses(targets.batch), objective.values());
    std::vector<at::Tensor> along;
    for (const at::Tensor& direction : basis.unbind()) along.push_back(targets.of(jacobian(direction)));
    slopes.push_back(at::stack(along));
    places.push_back(basis.mv(solvers::flat(objective.values())).to(at::kCPU, at::kDouble).unsqueeze(1));
  }
  const at::Tensor slope = at::stack(slopes, 2);
  const at::Tensor pieces = (slope.slice(2, 1) + slope.slice(2, 0, -1)) / 2 * at::stack(places, 2).diff();
  const at::Tensor changes = at::cat({at::zeros({slope.size(0), slope.size(1), 1}, at::kDouble), pieces.cumsum(2)}, 2);
  for (int64_t direction = 0; direction < changes.size(0); ++direction) {
    const at::Tensor curves = changes[direction];
    const bool falls = curves.select(1, -1).dot(targets.weights).item<double>() < 0;
    for (size_t index = 0; index < steps.size(); ++index) {
      Json& row =
          rows[steps[index]].emplace_back(Json{{"scope", "direction"}, {"direction", direction}, {"kept", falls}});
      add_mean(row, "change", curves.select(1, static_cast<int64_t>(index)));
    }
    if (!falls) continue;
    const size_t place = rows[steps.back()].size() - 1;
    const Json labels = {{"scope", "direction_cluster"}, {"direction", direction}};
    const Json clusters = integers(add_cluster_rows(rows, steps, labels, "change", curves, curves).labels);
    rows[steps.back()][place]["clusters"] = clusters;
  }
}

std::vector<Figure> trajectories_figures() {
  return {{.title = "Clusters of the targets' losses",
           .caption = "Targets whose losses took a like course. Cluster 0 is the largest.",
           .y = {"loss"},
           .series = "cluster",
           .where = {{"scope", "cluster"}}},
          {.title = "Change in loss along directions of curvature",
           .caption = "POLCA: what moving along each direction has added to the mean loss. Later directions are from "
                      "later checkpoints.",
           .y = {"change"},
           .series = "direction",
           .where = {{"scope", "direction"}}},
          {.title = "Clusters along one direction",
           .caption = "Targets that gained alike from a direction on which the mean loss fell.",
           .y = {"change"},
           .series = "cluster",
           .menu = "direction",
           .where = {{"scope", "direction_cluster"}}}};
}

}  // namespace

Analysis trajectories_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    const std::vector<int64_t> steps = whole_checkpoints(subject.run);
    if (steps.size() < 3) throw InputError("trajectories needs at least three checkpoints that are whole");
    const Batch batch = subject.data();
    const Targets all(signals::first_examples(batch, INT64_MAX, 65536)), few(signals::first_examples(batch, 256, 2048));
    if (few.weights.numel() == 0) throw InputError("the first examples have no target that counts in the loss");
    RowsByStep rows;
    add_loss_rows(rows, subject, steps, all);
    add_direction_rows(rows, subject, steps, few);
    return [rows](const ModelAtStep& model) { return rows.contains(model.step) ? rows.at(model.step) : Table(); };
  };
  const auto why_not_applicable = [](const Subject& subject) {
    return subject.run.checkpoints().size() < 3 ? "it needs at least three checkpoints" : "";
  };
  return {.prepare = prepare,
          .uses_final_model = true,
          .why_not_applicable = why_not_applicable,
          .figures = trajectories_figures(),
          .on_request = true,
          .uses_all_checkpoints = true};
}

}  // namespace abrupt::analysis

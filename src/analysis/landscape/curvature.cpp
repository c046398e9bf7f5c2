#include <ATen/TensorOperators.h>
#include <ATen/ops/empty_like.h>

#include <cmath>

#include "analysis/built_in.hpp"
#include "config/parts.hpp"
#include "run/checkpoint.hpp"
#include "run/first_weights.hpp"
#include "run/history.hpp"
#include "signals/objective.hpp"

namespace abrupt::analysis {
namespace {

/// The curvature at which the optimizer's steps on a quadratic stop shrinking, times the learning rate.
std::optional<double> stability_limit(const Json& optimizer) {
  const auto type = optimizer.at("type").get<std::string>();
  if (!optimizer.at("fallback").is_null()) return std::nullopt;
  if (!optimizer.at("rate_scaling").is_null()) return std::nullopt;
  if (type == "adam" || type == "adamw") {
    const double beta = optimizer.at("betas").at(0);
    return (2 + 2 * beta) / (1 - beta);
  }
  if (type != "sgd") return std::nullopt;
  const double momentum = optimizer.at("momentum"),
               dampening = momentum > 0 ? optimizer.at("dampening").get<double>() : 0;
  return (2 + 2 * momentum) / (optimizer.at("nesterov").get<bool>() ? 1 + 2 * momentum : 1 - dampening);
}

/// Adam's P^(−1/2), with P = √v̂ + ε. It is undefined where the checkpoint has no state yet, or no longer.
at::Tensor adam_scales(const Run& run, int64_t step, const Json& optimizer, const signals::Objective& objective) {
  const Checkpoint checkpoint(run.folder(), step);
  const History history = history_of(run);
  // Before a growth the state is that of a shallower model than the one that is analysed.
  const int64_t layers = depth_of(history.back().experiment);
  if (depth_of(segment_to(history, step).experiment) < layers) return {};
  int64_t since = 0;
  for (const auto& [from_step, experiment] : history) {
    if (depth_of(experiment) < layers) {
      since = -1;
      continue;
    }
    if (from_step < step && !experiment.optimizer.at("type").get<std::string>().starts_with("adam")) since = -1;
    if (from_step < step && since < 0 && experiment.optimizer.at("type").get<std::string>().starts_with("adam"))
      since = from_step;
  }
  if (step == 0 || !run.is_trained_here() || !checkpoint.is_whole(Checkpoint::Part::everything)) return {};
  NamedTensors state;
  solvers::Tensors squares;
  for (const Parameter& parameter : objective.trained()) {
    state[parameter.name + ".mean"] = at::empty_like(parameter.value);
    squares.push_back(state[parameter.name + ".mean_square"] = at::empty_like(parameter.value));
  }
  checkpoint.read_optimizer(state);
  const double correction = 1 - std::pow(optimizer.at("betas").at(1).get<double>(), step - since);
  const at::Tensor mean_squares = solvers::flat(squares);
  // An entry that never had a gradient, such as an unseen token's, is not being stepped.
  return ((mean_squares / correction).sqrt() + optimizer.at("eps").get<double>()).rsqrt() * (mean_squares > 0);
}

void add_edge_of_stability(Json& row, const Run& run, int64_t step, const Experiment& experiment,
                           const signals::Objective& objective, const solvers::Operator& hessian) {
  row["sharpness"] = row["edge"] = nullptr;
  const Json& optimizer = experiment.optimizer;
  const std::optional<double> limit = run.origin() == Origin::recorded ? std::nullopt : stability_limit(optimizer);
  const double rate = optimizer.at("learning_rate").get<double>() *
                      rate_factor(experiment.train.schedule, step, experiment.train.steps);
  row["has_edge"] = limit.has_value();
  if (!limit) return;
  if (rate > 0) row["edge"] = *limit / rate;
  if (optimizer.at("type") == "sgd") {
    row["sharpness"] = row["top"];
  } else if (const at::Tensor scales = adam_scales(run, step, optimizer, objective); scales.defined()) {
    const solvers::Ritz ritz =
        solvers::top_of([&](const at::Tensor& vector) { return scales * hessian(scales * vector); }, scales);
    row["sharpness"] = ritz.values[-1].item<double>();
    row["sharpness_residual"] = ritz.residuals[-1].item<double>();
  }
}

/// The spectrum's share in bins around ± powers of √10. Lanczos does not resolve the bulk near 0, so that is one bin.
void add_density_rows(Table& table, const Json& density) {
  const auto values = density["eigenvalues"].get<std::vector<double>>();
  const double resolution = 0.005 * std::max(-values.front(), values.back());
  std::map<double, double> shares;
  for (size_t i = 0; i < values.size(); ++i) {
    const double halves = std::round(2 * std::log10(std::abs(values[i])));
    const double centre = std::pow(10, std::floor(halves / 2)) * (std::fmod(halves, 2) == 0 ? 1 : 3);
    shares[std::abs(values[i]) <= resolution ? 0 : std::copysign(centre, values[i])] +=
        density["weights"][i].get<double>();
  }
  for (const auto& [centre, share] : shares) {
    table.push_back(
        {{"scope", "density"}, {"eigenvalue", centre}, {"near_eigenvalue", detail::concat(centre)}, {"share", share}});
  }
}

std::vector<Figure> curvature_figures() {
  return {{.title = "Extreme eigenvalues of the Hessian",
           .caption = "A bottom far below 0 marks a saddle with a way down.",
           .y = {"top", "bottom"},
           .where = {{"scope", "model"}}},
          {.title = "Trace of the Hessian", .y = {"trace"}, .where = {{"scope", "model"}}},
          {.title = "Edge of stability",
           .caption = "Steps are unstable where the sharpness passes the edge. Under Adam it is that of the "
                      "preconditioned Hessian.",
           .y = {"sharpness", "edge"},
           .where = {{"has_edge", true}},
           .log_y = true},
          {.title = "Spectral density",
           .caption = "The share of the eigenvalues near each value, in bins a factor of √10 wide.",
           .x = "near_eigenvalue",
           .y = {"share"},
           .where = {{"scope", "density"}},
           .log_y = true}};
}

}  // namespace

Analysis curvature_analysis() {
  const auto prepare = [](const Subject& subject) -> Measure {
    const Batch batch = signals::first_examples(subject.data(), 256);
    return [=, run = subject.run, history = history_of(subject.run)](const ModelAtStep& model) {
      const int64_t step = model.step;
      const Experiment& experiment = segment_to(history, step).experiment;
      const signals::Objective objective(model, experiment, Kernels::reference);
      const solvers::Operator hessian = objective.hessian(batch);
      Json row = {{"scope", "model"}};
      row.update(solvers::spectrum_of(hessian, solvers::flat(objective.values()), {}));
      add_edge_of_stability(row, run, step, experiment, objective, hessian);
      Table table = {row};
      add_density_rows(table, row["density"]);
      return table;
    };
  };
  return {.prepare = prepare, .figures = curvature_figures(), .on_request = true};
}

}  // namespace abrupt::analysis

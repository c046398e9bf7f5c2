#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/zeros.h>

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "abrupt/analysis/analyses.hpp"
#include "abrupt/core/error.hpp"
#include "abrupt/model/inference.hpp"
#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "analysis/findings.hpp"
#include "analysis/mechanisms/robust_ridge.hpp"
#include "tasks/batches.hpp"

namespace abrupt::analysis {
namespace {

/// Relative to the states' mean variance. Normalised states lack a direction, so least squares alone is singular.
constexpr double ridge = 1e-6;

constexpr int64_t fewest_probed = 16, most_probed = 2304;  // sequences
constexpr int64_t most_probed_positions = 128 * most_probed;

struct AffineMap {
  at::Tensor weight;  ///< [width, 2 × values]: the plain fit, and then the robust one
  at::Tensor bias;
  double spread = 0;  ///< the states' root mean square distance from their mean
};

/// Ridge regression from sums, so that no state is kept.
class Regression {
 public:
  Regression(int64_t width, int64_t values, const at::TensorOptions& options)
      : x_(at::zeros({width}, options)),
        y_(at::zeros({values}, options)),
        yy_(at::zeros({values}, options)),
        xx_(at::zeros({width, width}, options)),
        xy_(at::zeros({width, values}, options)) {}

  void add(const at::Tensor& states, const at::Tensor& targets) {  // [examples, width], [examples, values]
    count_ += states.size(0);
    x_ += states.sum(0);
    y_ += targets.sum(0);
    yy_ += targets.square().sum(0);
    xx_.addmm_(states.t(), states);
    xy_.addmm_(states.t(), targets);
  }

  AffineMap solve(const std::vector<int64_t>& widths) const {
    const auto x_mean = x_ / count_;
    const auto y_mean = y_ / count_;
    const auto covariance = xx_ / count_ - x_mean.outer(x_mean);
    // The second term is for states that do not vary: it outweighs the rounding error of the line above.
    const auto penalty = ridge * covariance.diagonal().mean() + 1e-14 * x_mean.square().sum();
    covariance.diagonal().add_(penalty.clamp_min(std::numeric_limits<float>::min()));
    const auto cross = xy_ / count_ - x_mean.outer(y_mean);
    const auto robust = solvers::most_robust_weights(covariance, cross, yy_ / count_ - y_mean.square(), widths);
    const auto weight = at::cat({at::linalg_solve(covariance, cross), robust}, 1);
    return {weight, y_mean.repeat(2) - x_mean.matmul(weight), covariance.trace().sqrt().item<double>()};
  }

 private:
  int64_t count_ = 0;
  at::Tensor x_, y_, yy_, xx_, xy_;
};

/// Every target and its control side by side, so that one regression a layer serves them all.
struct Stacked {
  Table labels;
  std::vector<int64_t> widths;
  at::Tensor values;   ///< [batch, position, values], 0 where not `counted`
  at::Tensor counted;  ///< bool [batch, position]
};

/// For each position of the flattened batch, the one whose target it has in the control. Test and fit do not mix. Whole
/// sequences are shuffled if all count the same positions, so that the control keeps what a position alone tells.
at::Tensor control_order(const at::Tensor& counted, int64_t test_size) {
  Random random(0, "analysis/control");
  const bool alike = (counted == counted[0]).all().item<bool>();
  const at::Tensor order = at::arange(counted.numel()).view_as(counted);
  for (const auto& [begin, end] : {std::pair<int64_t, int64_t>{0, test_size}, {test_size, counted.size(0)}}) {
    const at::Tensor part = order.slice(0, begin, end), chosen = counted.slice(0, begin, end);
    const at::Tensor moved = alike ? part : part.masked_select(chosen);
    const at::Tensor mixed = moved.index_select(0, shuffled(moved.size(0), random));
    alike ? part.copy_(mixed) : part.masked_scatter_(chosen, mixed);
  }
  return order.flatten();
}

Stacked stack_with_controls(const ProbeTargets& targets, const Batch& batch, int64_t test_size) {
  Stacked stacked;
  const at::IntArrayRef places = batch.targets.sizes().slice(0, 2);
  stacked.counted = at::ones(places, at::kBool);
  ProbeTargets vectors;
  for (const auto& [name, target] : targets) {
    if (target.dim() < 2 || target.dim() > 3 || target.sizes().slice(0, 2) != places) {
      throw InputError("the probes' target ", name, " has shape ", target.sizes(), ", but the batch has ", places,
                       ": give one value or one vector a position");
    }
    vectors[name] = target.detach().to(at::kCPU, at::kDouble).reshape({target.size(0), target.size(1), -1});
    stacked.counted &= ~vectors[name].isnan().any(2);
  }
  if (!stacked.counted.slice(0, test_size).any().item<bool>())
    throw InputError("the probes have no target to be fitted on");

  const at::Tensor order = control_order(stacked.counted, test_size);
  std::vector<at::Tensor> parts;
  for (const auto& [name, values] : vectors) {
    for (const bool control : {false, true}) {
      stacked.labels.push_back({{"target", name}, {"control", control}});
      stacked.widths.push_back(values.size(2));
      parts.push_back(control ? values.flatten(0, 1).index_select(0, order).view(values.sizes()) : values);
    }
  }
  stacked.values = at::cat(parts, 2).masked_fill_(~stacked.counted.unsqueeze(2), 0);
  return stacked;
}

/// The map from each hook point's state to `targets`.
std::vector<AffineMap> fit(const Model& model, const std::vector<std::string>& hooks, const Batch& batch,
                           const at::Tensor& targets, const at::Tensor& counted, const std::vector<int64_t>& widths) {
  std::vector<Regression> regressions;
  int64_t begin = 0;
  for (const auto& slice : batch_slices(model, batch)) {
    const auto states = record(model, slice.inputs(), hooks);
    const auto rows = counted.narrow(0, begin, slice.targets.size(0)).flatten().nonzero().flatten();
    const auto wanted = targets.narrow(0, begin, slice.targets.size(0)).flatten(0, 1).index_select(0, rows);
    for (size_t layer = 0; layer < hooks.size(); ++layer) {
      const auto state = states.at(hooks[layer]).flatten(0, 1).index_select(0, rows).to(at::kDouble);
      if (begin == 0) regressions.emplace_back(state.size(1), targets.size(2), targets.options());
      regressions[layer].add(state, wanted);
    }
    begin += slice.targets.size(0);
  }
  std::vector<AffineMap> maps(hooks.size());
  std::ranges::transform(regressions, maps.begin(), [&](const Regression& one) { return one.solve(widths); });
  return maps;
}

/// What each map reads from its hook point, [batch, position, values].
std::vector<at::Tensor> read(const Model& model, const std::vector<std::string>& hooks, const Batch& batch,
                             const std::vector<AffineMap>& maps) {
  std::vector<std::vector<at::Tensor>> pieces(hooks.size());
  for (const auto& slice : batch_slices(model, batch)) {
    const auto states = record(model, slice.inputs(), hooks);
    for (size_t layer = 0; layer < hooks.size(); ++layer) {
      pieces[layer].push_back(states.at(hooks[layer]).to(at::kDouble).matmul(maps[layer].weight) + maps[layer].bias);
    }
  }
  std::vector<at::Tensor> readings(hooks.size());
  std::ranges::transform(pieces, readings.begin(), [](const auto& layer) { return at::cat(layer); });
  return readings;
}

/// The probe that gained most across the drop.
Json probes_findings(const Subject& subject, const Table& rows) {
  constexpr double least_gain = 0.1;
  const Sides sides = sides_of_drop(subject, rows);
  Json sentences = Json::array();
  const Table before = sides.before ? rows_at(rows, *sides.before) : Table(), after = rows_at(rows, sides.after);
  const std::string group = watched_group(subject), column = column_of("r2", group);
  double largest_gain = least_gain;
  for (size_t index = 0; index < std::min(before.size(), after.size()); ++index) {
    const double from = number_in(before[index], column), to = number_in(after[index], column);
    if (after[index].at("control").get<bool>() || to - from < largest_gain) continue;
    largest_gain = to - from;
    sentences = {detail::concat("The linear probe that gains most reads ", after[index].at("target"), " from ",
                                after[index].at("hook").get<std::string>(), ": its R²",
                                group.empty() ? "" : " on the " + group + " targets", " goes from ", brief_number(from),
                                " at step ", before[index].at("step"), " to ", brief_number(to), " at step ",
                                sides.after, ".")};
  }
  return {{"sentences", sentences}};
}

std::vector<Figure> probes_figures() {
  return {
      {.title = "Probes by layer",
       .caption = "R² on held-out examples: a target can be read linearly from a layer as far as its line lies above "
                  "its dotted, shuffled control.",
       .x = "layer",
       .y = {"r2"},
       .series = "target",
       .style = "control"},
      {.title = "Probes through training",
       .caption = "A line whose R² rises with the drop is a layer that came to hold the target then.",
       .y = {"r2"},
       .series = "layer",
       .menu = "target",
       .where = {{"control", false}}},
      {.title = "Perturbations that a probe survives",
       .caption = "The largest attack on the state, in units of its spread, under which the robust fit keeps half of "
                  "the plain one's R².",
       .y = {"robust_radius"},
       .series = "layer",
       .menu = "target",
       .where = {{"control", false}}}};
}

}  // namespace

Table probes(const Model& model, const Batch& batch, const ProbeTargets& targets,
             std::optional<int64_t> test_sequences) {
  const int64_t size = batch.targets.size(0), test_size = test_sequences.value_or(std::min<int64_t>(256, size / 4));
  if (test_size < 1 || test_size >= size) {
    throw InputError("probes cannot be tested on ", test_size, " of ", size, " sequences and fitted on the rest");
  }
  if (targets.empty()) return {};
  const auto stacked = stack_with_controls(targets, batch, test_size);
  const auto values = stacked.values.to(model.compute().device);
  const auto counted = stacked.counted.to(values.device());
  const auto fit_counted = counted.slice(0, test_size), test_counted = counted.slice(0, 0, test_size);
  const auto fit_values = values.slice(0, test_size);
  const auto test_values = values.slice(0, 0, test_size);
  const auto test = sequences(batch, 0, test_size);

  const auto hooks = model.architecture().state_points();
  const auto maps = fit(model, hooks, sequences(batch, test_size, size), fit_values, fit_counted, stacked.widths);
  const auto readings = read(model, hooks, test, maps);
  const auto errors_of = [&](const at::Tensor& answers) {
    return ((answers - test_values).square() * test_counted.unsqueeze(2)).split_with_sizes(stacked.widths, 2);
  };
  const auto variances = errors_of(fit_values.sum(at::IntArrayRef{0, 1}) / fit_counted.sum());

  Table table;
  for (size_t layer = 0; layer < hooks.size(); ++layer) {
    const auto both = readings[layer].chunk(2, 2), both_norms = maps[layer].weight.norm(2, 0).chunk(2);
    const auto errors = errors_of(both[0]), robust_errors = errors_of(both[1]);
    const auto norms = both_norms[0].split(stacked.widths), robust_norms = both_norms[1].split(stacked.widths);
    for (size_t target = 0; target < errors.size(); ++target) {
      const auto error = errors[target].mean(2);
      const auto variance = variances[target].mean(2);
      Json row = {{"layer", layer}, {"hook", hooks[layer]}};
      row.update(stacked.labels[target]);
      add_by_group(row, "error", error, test, test_counted);
      add_by_group(row, "r2", variance - error, test, variance);
      const at::Tensor limit = (variances[target].sum() + errors[target].sum()) / 2;
      const auto radius = [&](const at::Tensor& squares, const at::Tensor& norm) {
        const at::Tensor survived = solvers::survived_radius(squares.sum(), (squares.sqrt() * norm).sum(),
                                                             test_counted.sum() * norm.square().sum(), limit);
        return errors[target].sum().lt(limit).item<bool>() ? survived.item<double>() / maps[layer].spread : 0;
      };
      row["radius"] = radius(errors[target], norms[target]);
      row["robust_radius"] = radius(robust_errors[target], robust_norms[target]);
      row["robust_r2"] = (1 - robust_errors[target].sum() / variances[target].sum()).item<double>();
      table.push_back(std::move(row));
    }
  }
  return table;
}

Analysis probes_analysis() {
  const auto prepare = [](const Subject& subject) {
    const int64_t length = subject.data(1).targets.size(1);
    const Batch batch = subject.data(std::clamp(most_probed_positions / length, fewest_probed, most_probed));
    return with(probes, batch, task_of(subject)->probe_targets(batch), std::nullopt);
  };
  const auto why_not_applicable = [](const Subject& subject) -> std::string {
    if (std::string lack = lacks_states(subject); !lack.empty()) return lack;
    if (subject.data(fewest_probed).targets.size(0) == fewest_probed) return "";
    return detail::concat("it needs ", fewest_probed, " examples or more, to fit on some and test on others");
  };
  return {.prepare = prepare,
          .options = {{"robust", true}},
          .why_not_applicable = why_not_applicable,
          .figures = probes_figures(),
          .operations = forward_passes(16),
          .findings = probes_findings};
}

}  // namespace abrupt::analysis

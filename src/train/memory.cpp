#include "train/memory.hpp"

#include <functional>
#include <numeric>
#include "abrupt/core/error.hpp"
#include "config/parts.hpp"
#include "core/device.hpp"
#include "run/machine.hpp"

namespace abrupt {
namespace {

/// Gradients wait until they are this many bytes, so that a small model's matrices are still updated together.
constexpr double least_early_bytes = 16 << 20;
/// A CUDA graph holds all gradients. Beyond this many bytes of them, updating early is worth more.
constexpr double most_graphed_bytes = 512 << 20;

template <class... Factors>
double product(Factors... factors) {
  return (static_cast<double>(factors) * ...);
}

std::string gigabytes(double bytes) { return detail::concat(std::round(bytes / 1e8) / 10, " GB"); }

double bytes_of(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), product(sizeof(float)), std::multiplies());
}

/// Groups the trained parameters from the last on. A block stays whole, as its gradients may all come at once.
void group_gradients(StepPlan& plan, const std::vector<PlannedParameter>& trained, bool tied) {
  double group = 0;
  for (size_t place = trained.size(); place-- > 0;) {
    group += bytes_of(trained[place].shape);
    plan.gradient_bytes = std::max(plan.gradient_bytes, group);
    if (place > 0 && group >= least_early_bytes &&
        trained[place].parameter.layer != trained[place - 1].parameter.layer) {
      plan.early_from.push_back(place);
      group = 0;
    }
  }
  // The readout's part of a tied embedding's gradient waits for the other part.
  for (const auto& [parameter, shape] : trained) {
    if (tied && parameter.component == Component::token_embedding) plan.gradient_bytes += bytes_of(shape);
  }
}

/// A rule such as SWAN is chosen to save memory, and for so few tokens it costs several times a forward pass.
bool recomputes_by_default(const Experiment& experiment, int64_t pass_size) {
  constexpr int64_t least_width = 512;
  const Dimensions dimensions = make_task(experiment)->info().dimensions;
  const int64_t width = make_architecture(experiment, dimensions)->model_sizes().width;
  return make_optimizer(experiment).trades_time_for_memory() && width >= least_width &&
         pass_size * dimensions.positions <= width;
}

}  // namespace

StepPlan plan_step(const Experiment& experiment, c10::Device device) {
  const TrainOptions& train = experiment.train;
  const std::shared_ptr<const Architecture> architecture = make_architecture(experiment);
  std::vector<PlannedParameter> trained = architecture->parameters();
  std::erase_if(trained, [&](const PlannedParameter& planned) { return is_frozen(planned.parameter, train); });
  double all_bytes = 0;
  for (const PlannedParameter& planned : trained) all_bytes += bytes_of(planned.shape);

  const int64_t largest_part = (train.batch_size + rank_count() - 1) / rank_count();
  StepPlan plan = {.pass_size = std::min(largest_part, train.micro_batch_size.value_or(largest_part))};
  const bool accumulates = plan.pass_size < largest_part;
  plan.recomputes = train.recompute.value_or(!accumulates && recomputes_by_default(experiment, plan.pass_size));
  const bool fits_a_graph = training_kernels(experiment, compute_of(experiment, device)) == "fused" &&
                            !plan.recomputes && train.interventions.empty() && !accumulates;
  group_gradients(plan, trained, architecture->has_tied_readout());

  if (plan.early_from.empty()) {
    plan.late_because = "the model is small";
  } else if (accumulates) {
    plan.late_because = "train.micro_batch_size accumulates gradients";
  } else if (train.clip_norm) {
    plan.late_because = "train.clip_norm needs all gradients";
  } else if (const std::optional<std::string> rule = make_optimizer(experiment).inseparable_rule()) {
    plan.late_because = "the rule " + *rule + " needs all gradients";
  } else if (fits_a_graph && all_bytes <= most_graphed_bytes) {
    plan.late_because = "the backward pass is recorded for a CUDA graph";
  } else {
    return plan;
  }
  plan.graphed = fits_a_graph;
  plan.early_from.clear();
  plan.gradient_bytes = all_bytes;
  return plan;
}

void check_memory(const Experiment& experiment, c10::Device device) {
  const TaskInfo task = make_task(experiment)->info();
  const int64_t positions = task.dimensions.positions, outputs = task.dimensions.outputs;
  const Optimizer optimizer = make_optimizer(experiment);
  const StepPlan plan = plan_step(experiment, device);

  double model_bytes = plan.gradient_bytes;
  for (const auto& [parameter, shape] : plan_parameters(experiment)) {
    const double copies = is_frozen(parameter, experiment.train) ? 1 : 1 + optimizer.state_per_value(parameter);
    model_bytes += copies * bytes_of(shape);
  }
  const Compute compute = compute_of(experiment, device);
  // LibTorch's cross-entropy holds the logarithms of the probabilities, their gradient, and that of the logits.
  const int64_t logit_copies = compute.kernels == (device.is_cpu() ? Kernels::tuned : Kernels::fused) ? 1 : 3;
  Compute of_blocks = compute;
  if (training_kernels(experiment, compute) == "reference") of_blocks.kernels = Kernels::reference;
  of_blocks.recompute = plan.recomputes;
  const double kept_bytes =
      make_architecture(experiment, task.dimensions)->activation_bytes(plan.pass_size, positions, of_blocks);
  const int64_t feature_bytes = 4 * task.dimensions.features;
  const double batch_bytes = kept_bytes + product(sizeof(float), plan.pass_size, positions, outputs, logit_copies) +
                             product(12 + feature_bytes, experiment.train.batch_size, positions);
  const int64_t eval_size = std::min(experiment.train.eval_size, task.splits.at("held_out").value_or(INT64_MAX));
  const double eval_bytes = product(32 + feature_bytes, eval_size, positions);

  const double needed = model_bytes + batch_bytes + eval_bytes;
  if (const double there = memory_bytes(device); needed > there) {
    throw InputError("training needs at least ", gigabytes(needed), " of memory, but ", device, " has ",
                     gigabytes(there), ": ", gigabytes(model_bytes), " for the model and its optimizer, ",
                     gigabytes(batch_bytes), " for train.batch_size (less with a smaller train.micro_batch_size) and ",
                     gigabytes(eval_bytes), " for train.eval_size");
  }
}

}  // namespace abrupt

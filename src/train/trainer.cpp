#include "train/trainer.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

#include <ATen/ops/zeros_like.h>
#include <chrono>
#include <cmath>

#include "abrupt/run/bound_interventions.hpp"
#include "abrupt/run/subject.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "config/parts.hpp"
#include "core/names.hpp"
#include "core/ranks.hpp"
#include "run/machine.hpp"
#include "signals/logged.hpp"
#include "train/passes.hpp"

namespace abrupt {
namespace {

constexpr int64_t mean_sample_size = 256;

/// Adds its lifetime to `seconds`.
class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  ~Stopwatch() { seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  double& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Model first_model(const Experiment& experiment, c10::Device device, const Trainer::Fill& fill) {
  check_memory(experiment, device);
  Model model = make_model(experiment, compute_of(experiment, device));
  if (fill) {
    fill(model);
  } else {
    model.initialize(experiment.init_seed.value_or(experiment.seed));
  }
  return model;
}

Model with_recompute(const Model& model, bool recompute) {
  Compute compute = model.compute();
  compute.recompute = recompute;
  return model.with_weights({}, compute);
}

/// Looks at each tensor's extremes, which a NaN also becomes. That makes no large tensor, and waits for a GPU once.
bool are_finite(const std::vector<at::Tensor>& tensors) {
  std::vector<at::Tensor> extremes;
  for (const at::Tensor& tensor : tensors) extremes.insert(extremes.end(), {tensor.min(), tensor.max()});
  return at::stack(extremes).isfinite().all().item<bool>();
}

bool has_gradient(const at::Tensor& value) { return value.grad().defined(); }

size_t bytes_of(const NamedTensors& tensors) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.nbytes();
  return bytes;
}

}  // namespace

Trainer::Trainer(const Experiment& resolved_experiment, c10::Device device, const Fill& fill, const Counters& counters,
                 RuleStarts starts, const CarriedState& carried)
    : experiment_(resolved_experiment),
      ranks_(Ranks::joined()),
      starts_(std::move(starts)),
      threads_(training_threads(experiment_)),
      task_(make_task(experiment_)),
      optimizer_(make_optimizer(experiment_)),
      model_(carried.model ? *carried.model : first_model(experiment_, device, fill)),
      plan_(plan_step(experiment_, device)),
      passing_model_(with_recompute(model_, plan_.recomputes)),
      counters_(counters) {
  if (ranks_ != nullptr && ranks_->index() == 0) ranks_->require_devices(device);
  for (const Parameter& parameter : model_.parameters()) {
    parameter.value.requires_grad_(false);
    const Selection frozen = selection_of(experiment_.train.freeze, parameter);
    if (frozen.all()) continue;
    if (frozen.any()) frozen_entries_[optimizer_.trained().size()] = frozen.mask(parameter);
    optimizer_.add(parameter, starts_[parameter.name], carried.state);
  }
  state_names_ = keys_of(optimizer_.state());
  evaluated_.emplace_back("", evaluation_data(experiment_));
  for (const std::string& split : other_evaluated_splits(task_->info())) {
    evaluated_.emplace_back(split + "/", evaluation_data(experiment_, split));
  }
  // One whose window has passed needs no donor any more.
  interventions_ = experiment_.train.interventions;
  std::erase_if(interventions_, [&](const Intervention& one) { return one.until_step.value_or(INT64_MAX) <= step(); });
  interventions_ = bound(interventions_, experiment_, model_.compute());
  if (!interventions_.empty()) {
    mean_sample_ = fixed_sample(*task_, experiment_.task.at("seed"), "train", mean_sample_size).inputs();
  }
}

Hooks Trainer::hooks() const { return to_hooks(in_force(interventions_, step()), model_, mean_sample_); }

Model Trainer::measured_model() const {
  return under_interventions(model_, in_force(interventions_, step()), evaluated_.front().second.inputs());
}

Batch Trainer::next_batch() const {
  return training_batch(*task_, data_seed(), counters_.step, experiment_.train.batch_size);
}

at::Tensor Trainer::differentiate(const Batch& batch) {
  const at::AutoGradMode gradients(true);
  const Tf32Scope tf32(experiment_.tf32);
  const Hooks edits = hooks();
  at::Tensor sum;
  for (const auto& [part, share, first] :
       passes_over(batch, plan_.pass_size, ranks_ != nullptr ? ranks_->index() : 0, rank_count())) {
    if (const std::optional<at::Tensor> loss = plan_.graphed ? graphs_.run(model_, part, share) : std::nullopt) {
      return *loss;  // a graphed pass is the only one
    }
    Inputs inputs = part.inputs();
    inputs.training = {data_seed(), step(), first};
    at::Tensor loss = mean_loss(passing_model_.forward(inputs, edits), part, experiment_.kernels);
    if (share != 1) loss = loss * share;
    if (loss.requires_grad()) loss.backward();  // a clamp or a graft may cut off all that is trained
    sum = sum.defined() ? sum + loss.detach() : loss.detach();
  }
  return sum;
}

void Trainer::update(size_t first, size_t end) {
  for (const at::Tensor& value : optimizer_.trained().subspan(first, end - first)) {
    if (!has_gradient(value)) value.mutable_grad() = at::zeros_like(value);  // this batch's loss did not use it
  }
  if (ranks_ != nullptr) {
    std::vector<at::Tensor> gradients(end - first);
    std::ranges::transform(optimizer_.trained().subspan(first, end - first), gradients.begin(), &at::Tensor::grad);
    ranks_->sum(gradients);
  }
  const Tf32Scope tf32(false);  // also in the midst of a backward pass
  const TrainOptions& train = experiment_.train;
  // A rule sees no gradient at frozen entries, and what it does to them all the same, such as weight decay, is undone.
  std::map<size_t, at::Tensor> before;
  for (const auto& [index, is_fixed] : frozen_entries_) {
    if (index < first || index >= end) continue;
    optimizer_.trained()[index].mutable_grad().masked_fill_(is_fixed, 0);
    before[index] = optimizer_.trained()[index].detach().clone();
  }
  optimizer_.step(counters_.step, rate_factor(train.schedule, counters_.step, train.steps), train.clip_norm,
                  model_.compute(), first, end);
  for (const auto& [index, kept] : before) {
    const at::Tensor value = optimizer_.trained()[index].detach();
    value.copy_(kept.where(frozen_entries_.at(index), value));
  }
}

at::Tensor Trainer::learn_from(const Batch& batch) {
  const std::span<const at::Tensor> trained = optimizer_.trained();
  size_t end = trained.size();  // of the parameters that are yet to be updated
  auto next = plan_.early_from.begin();
  const GradientWatch watch(plan_.early_from.empty() ? trained.first(0) : trained, [&] {
    while (next != plan_.early_from.end() && std::ranges::all_of(trained.subspan(*next, end - *next), has_gradient)) {
      update(*next, end);
      end = *next++;
    }
  });
  at::Tensor loss = differentiate(batch);
  update(0, end);
  if (ranks_ != nullptr) ranks_->sum({&loss, 1});
  ++counters_.step;
  return loss;
}

void Trainer::take_step() {
  if (ranks_ != nullptr) lead();
  {
    const Stopwatch watch(counters_.seconds);
    const Batch batch = next_batch();
    if (batch.weights.defined() && !batch.weights.any().item<bool>()) targetless_steps_.insert(counters_.step);
    unsettled_losses_.push_back(learn_from(batch));
  }
  if (model_.compute().device.is_cpu() || unsettled_losses_.size() >= 1000) settle();
}

Json Trainer::memory() const {
  return {{"weights_bytes", bytes_of(model_.weights())},
          {"gradients_bytes", static_cast<int64_t>(plan_.gradient_bytes)},
          {"state_bytes", bytes_of(optimizer_.state())},
          {"peak_memory_bytes", peak_memory_bytes(model_.compute().device)},
          {"early_updates", !plan_.early_from.empty()},
          {"late_because", plan_.early_from.empty() ? Json(plan_.late_because) : Json()}};
}

void Trainer::settle() {
  if (unsettled_losses_.empty()) return;
  const Stopwatch watch(counters_.seconds);
  const at::Tensor losses = at::stack(std::exchange(unsettled_losses_, {})).cpu();
  int64_t step = counters_.step - losses.numel();
  for (const float loss : std::span(losses.const_data_ptr<float>(), losses.numel())) {
    if (!std::isfinite(loss)) throw NonFiniteLoss(step);
    if (targetless_steps_.erase(step++) > 0) continue;
    counters_.loss_sum += loss;
    ++counters_.loss_count;
  }
}

Json Trainer::evaluate() {
  settle();
  Json row = {{"step", counters_.step}, {"seconds", counters_.seconds}};
  const Batch& held_out = evaluated_.front().second;
  for (const auto& [prefix, batch] : evaluated_) {
    const Json metrics = abrupt::evaluate(model_, batch, in_force(interventions_, step()), held_out.inputs());
    if (const Json& loss = metrics.at("loss"); loss.is_number() && !std::isfinite(loss.get<double>())) {
      throw NonFiniteLoss(counters_.step);
    }
    for (const auto& [name, value] : metrics.items()) row[prefix + name] = value;
  }
  const TrainOptions& train = experiment_.train;
  if (gives_help(train.interventions)) {
    const Json unaided = abrupt::evaluate(model_, held_out);
    for (const auto& [name, value] : unaided.items()) row[unaided_prefix + name] = value;
  }
  row["train_loss"] =
      counters_.loss_count > 0 ? Json(counters_.loss_sum / static_cast<double>(counters_.loss_count)) : Json();
  row["learning_rate"] = optimizer_.learning_rate() * rate_factor(train.schedule, counters_.step, train.steps);
  signals::add_measurements(row, measured_model(), experiment_, task_, held_out);
  return row;
}

Json Trainer::evaluate(const Run& run) {
  const auto& preparers = experiment_.registry.prepared_callbacks;
  while (prepared_callbacks_.size() < preparers.size()) {
    prepared_callbacks_.push_back(preparers[prepared_callbacks_.size()]({run, "held_out", model_}));
  }
  Json row = evaluate();
  for (const Callback& callback : prepared_callbacks_) callback(measured_model(), row);
  return row;
}

void Trainer::restart_train_loss() {
  settle();
  counters_.loss_sum = 0;
  counters_.loss_count = 0;
}

void Trainer::save(const Checkpoint& checkpoint, const std::optional<RowsDigest>& rows) {
  settle();
  const at::NoGradGuard no_gradients;
  const Hooks edits = hooks();
  std::vector<at::Tensor> checked;
  for (const Parameter& parameter : model_.parameters()) checked.push_back(parameter.value);
  for (const Pass& pass : passes_over(next_batch(), plan_.pass_size)) {
    checked.push_back(mean_loss(model_.forward(pass.batch.inputs(), edits), pass.batch, experiment_.kernels));
  }
  if (!are_finite(checked)) throw NonFiniteLoss(counters_.step);
  const NamedTensors state = optimizer_.state();
  if (keys_of(state) != state_names_) {
    throw Error("the update rule keeps other tensors than its initial_state names, so the run could not resume");
  }
  const Seeds seeds = {experiment_.init_seed.value_or(experiment_.seed), data_seed()};
  checkpoint.write(counters_, model_.stored_tensors(), state, {seeds, rows});
}

}  // namespace abrupt

#include "train/trainer.hpp"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

#include <chrono>
#include <cmath>

#include "abrupt/tasks/evaluate.hpp"
#include "core/names.hpp"
#include "experiment/parts.hpp"
#include "run/record.hpp"
#include "train/memory.hpp"

namespace abrupt {
namespace {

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

Transformer first_model(const Experiment& experiment, const Task& task, c10::Device device) {
  check_memory(experiment, device);
  Transformer model(experiment.model, task.info().dimensions, compute_of(experiment, device));
  model.initialize(experiment.init_seed.value_or(experiment.seed));
  return model;
}

bool is_finite(const at::Tensor& tensor) { return tensor.isfinite().all().item<bool>(); }

}  // namespace

Trainer::Trainer(const Experiment& settled_experiment, c10::Device device)
    : experiment_(settled_experiment),
      threads_(experiment_.threads.value_or(1)),
      task_(make_task(experiment_)),
      optimizer_(make_optimizer(experiment_)),
      model_(first_model(experiment_, *task_, device)) {
  for (const Parameter& parameter : model_.parameters()) {
    if (!is_frozen(parameter, experiment_.train)) optimizer_.add(parameter);
  }
  state_names_ = keys_of(optimizer_.state());
  evaluated_.emplace_back("", evaluation_data(experiment_));
  for (const std::string& split : other_evaluated_splits(task_->info())) {
    evaluated_.emplace_back(split + "/", evaluation_data(experiment_, split));
  }
}

Batch Trainer::next_batch() const {
  const uint64_t seed = experiment_.data_seed.value_or(experiment_.seed);
  return training_batch(*task_, seed, tally_.step, experiment_.train.batch_size);
}

at::Tensor Trainer::differentiate(const Batch& batch) {
  const at::AutoGradMode gradients(true);
  const Tf32Scope tf32(experiment_.tf32);
  if (experiment_.kernels == Kernels::fused && !recorded_) recorded_.emplace(model_, batch);
  if (recorded_ && recorded_->fits(batch)) return recorded_->run(batch);
  const at::Tensor loss = mean_loss(model_.forward(batch.tokens), batch);
  loss.backward();
  return loss.detach();
}

void Trainer::take_step() {
  const TrainOptions& train = experiment_.train;
  {
    const Stopwatch watch(tally_.seconds);
    unsettled_losses_.push_back(differentiate(next_batch()));
    optimizer_.step(tally_.step, rate_factor(train.schedule, tally_.step, train.steps), train.clip_norm,
                    experiment_.kernels);
    ++tally_.step;
  }
  if (model_.compute().device.is_cpu() || unsettled_losses_.size() >= 1000) settle();
}

void Trainer::settle() {
  if (unsettled_losses_.empty()) return;
  const Stopwatch watch(tally_.seconds);
  const at::Tensor losses = at::stack(std::exchange(unsettled_losses_, {})).cpu();
  int64_t step = tally_.step - losses.numel();
  for (const float loss : std::span(losses.const_data_ptr<float>(), losses.numel())) {
    if (!std::isfinite(loss)) throw Divergence(step);
    tally_.loss_sum += loss;
    ++tally_.loss_count;
    ++step;
  }
}

Json Trainer::evaluate() {
  settle();
  Json row = {{"step", tally_.step}, {"seconds", tally_.seconds}};
  for (const auto& [prefix, batch] : evaluated_) {
    const Json metrics = abrupt::evaluate(model_, batch);
    if (const Json& loss = metrics.at("loss"); loss.is_number() && !std::isfinite(loss.get<double>())) {
      throw Divergence(tally_.step);
    }
    for (const auto& [name, value] : metrics.items()) row[prefix + name] = value;
  }
  const TrainOptions& train = experiment_.train;
  row["train_loss"] = tally_.loss_count > 0 ? Json(tally_.loss_sum / static_cast<double>(tally_.loss_count)) : Json();
  row["learning_rate"] = optimizer_.learning_rate() * rate_factor(train.schedule, tally_.step, train.steps);
  for (const Callback& callback : experiment_.registry.callbacks) callback(model_, row);
  return row;
}

void Trainer::restart_train_loss() {
  tally_.loss_sum = 0;
  tally_.loss_count = 0;
}

void Trainer::save(const Checkpoint& checkpoint) {
  settle();
  const at::NoGradGuard no_gradients;
  const Batch batch = next_batch();
  if (!std::ranges::all_of(model_.parameters(), is_finite, &Parameter::value) ||
      !is_finite(mean_loss(model_.forward(batch.tokens), batch))) {
    throw Divergence(tally_.step);
  }
  const NamedTensors state = optimizer_.state();
  if (keys_of(state) != state_names_) {
    throw Error("the update rule keeps other tensors than its initial_state names, so the run could not resume");
  }
  checkpoint.write(tally_, weights_of(model_), state);
}

void Trainer::restore(const Checkpoint& checkpoint) {
  tally_ = checkpoint.verify(Checkpoint::Part::everything);
  checkpoint.read_weights(weights_of(model_));
  checkpoint.read_optimizer(optimizer_.state());
}

}  // namespace abrupt

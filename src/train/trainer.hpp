#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "abrupt/config/experiment.hpp"
#include "abrupt/run/run.hpp"
#include "core/device.hpp"
#include "optim/optimizer.hpp"
#include "run/checkpoint.hpp"
#include "train/graphed_passes.hpp"
#include "train/memory.hpp"

namespace abrupt {

class Ranks;

/// Thrown when a loss or a weight at `step` is not finite.
struct NonFiniteLoss : Error {
  explicit NonFiniteLoss(int64_t at_step) : Error("the loss is not finite at step ", at_step), step(at_step) {}
  int64_t step;
};

/// The tensors that a trainer leaves to the next, so that none need be copied.
struct CarriedState {
  std::optional<Model> model{};  ///< one that the next experiment would make too
  NamedTensors state{};
};

/// A model, its optimizer and its data, one step at a time. It writes nothing but the checkpoints that it is asked to.
/// If its thread has joined other ranks, they share each step.
class Trainer {
 public:
  /// Gives a model its weights.
  using Fill = std::function<void(Model& model)>;
  /// By the name of a parameter, the step from which its rule counts its updates; 0 for any other.
  using RuleStarts = std::map<std::string, int64_t>;

  /// At the step of `counters`. Weights that it does not inherit come from `fill`, or without one from the experiment's
  /// seed; such state is fresh. Refuses an experiment that is too large for the device's memory.
  Trainer(const Experiment& resolved_experiment, c10::Device device, const Fill& fill = {},
          const Counters& counters = {}, RuleStarts starts = {}, const CarriedState& carried = {});

  /// What any rank but the first does: takes the first one's steps with it, until it has no more.
  static void follow(Ranks& ranks, const Registry& registry);

  void take_step();
  int64_t step() const { return counters_.step; }
  /// As of the last `settle`.
  const Counters& counters() const { return counters_; }
  const Experiment& experiment() const { return experiment_; }
  const Model& model() const { return model_; }
  const Optimizer& optimizer() const { return optimizer_; }

  /// The bytes of weights, gradients and state, the process's peak, and whether updates are early.
  Json memory() const;

  /// The row of metrics of this step. Given the run, it has what the registry's `prepared_callbacks` add too.
  Json evaluate();
  Json evaluate(const Run& run);
  /// Starts the next row's `train_loss` afresh.
  void restart_train_loss();

  /// Refuses to save weights that the next step would diverge on.
  void save(const Checkpoint& checkpoint, const std::optional<RowsDigest>& rows = {});

  /// Waits for the steps taken so far, and adds their losses to the counters.
  void settle();

 private:
  uint64_t data_seed() const { return experiment_.data_seed.value_or(experiment_.seed); }
  Batch next_batch() const;
  /// Those of `train.interventions`, for the present step and weights.
  Hooks hooks() const;
  /// The model that a row of metrics describes: the present weights under `train.interventions`.
  Model measured_model() const;
  /// Gives the parameters this rank's part of their gradients, and returns its part of the loss.
  at::Tensor differentiate(const Batch& batch);
  /// Updates the trained parameters from `first` to `end`, by their gradients over all ranks.
  void update(size_t first, size_t end);
  /// Takes a step, and returns its loss.
  at::Tensor learn_from(const Batch& batch);
  /// Has the other ranks take the next step too.
  void lead();
  void share_tensors();

  Experiment experiment_;
  Ranks* ranks_;              // null if it trains alone
  int64_t copy_number_ = -1;  // under which the other ranks were last given a copy of it
  RuleStarts starts_;
  ComputeScope threads_;
  std::shared_ptr<const Task> task_;
  Optimizer optimizer_;
  Model model_;
  StepPlan plan_;
  Model passing_model_;  // the same weights, computing as the plan says
  GraphedPasses graphs_;
  std::vector<std::string> state_names_;
  std::vector<std::pair<std::string, Batch>> evaluated_;  // by the prefix of their metrics
  std::vector<Callback> prepared_callbacks_;
  Interventions interventions_;  // those of `train.interventions`, bound
  /// By their index among the trained parameters: the frozen entries of those that have some heads frozen.
  std::map<size_t, at::Tensor> frozen_entries_;
  Inputs mean_sample_;  // over which an intervention takes its means in training
  Counters counters_;
  std::vector<at::Tensor> unsettled_losses_;  // on a GPU, reading each at once would stall it
  std::set<int64_t> targetless_steps_;        // of those, the ones whose batch gave no target any weight
};

}  // namespace abrupt

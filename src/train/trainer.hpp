#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "abrupt/experiment/experiment.hpp"
#include "core/device.hpp"
#include "optim/optimizer.hpp"
#include "run/checkpoint.hpp"
#include "train/recorded_pass.hpp"

namespace abrupt {

/// Thrown when a loss or a weight at `step` is not finite.
struct Divergence : Error {
  explicit Divergence(int64_t at_step) : Error("the loss is not finite at step ", at_step), step(at_step) {}
  int64_t step;
};

/// A model, its optimizer and its data, one step at a time. It writes nothing but the checkpoints that it is asked to.
class Trainer {
 public:
  /// At step 0. Refuses an experiment that is too large for the device's memory.
  Trainer(const Experiment& settled_experiment, c10::Device device);

  void take_step();
  int64_t step() const { return tally_.step; }

  /// The row of metrics of this step.
  Json evaluate();
  /// Starts the next row's `train_loss` afresh.
  void restart_train_loss();

  /// Refuses to save weights that the next step would diverge on.
  void save(const Checkpoint& checkpoint);
  void restore(const Checkpoint& checkpoint);

  /// Waits for the steps taken so far, and adds their losses to the tally.
  void settle();

 private:
  Batch next_batch() const;
  /// Gives the parameters their gradients, and returns the loss.
  at::Tensor differentiate(const Batch& batch);

  Experiment experiment_;
  ThreadScope threads_;
  std::unique_ptr<Task> task_;
  Optimizer optimizer_;
  Transformer model_;
  std::optional<RecordedPass> recorded_;
  std::vector<std::string> state_names_;
  std::vector<std::pair<std::string, Batch>> evaluated_;  // by the prefix of their metrics
  Tally tally_;
  std::vector<at::Tensor> unsettled_losses_;  // on a GPU, reading each at once would stall it
};

}  // namespace abrupt

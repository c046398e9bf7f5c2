#pragma once

#include <memory>
#include <optional>

#include "abrupt/train/train.hpp"
#include "config/cadence.hpp"
#include "run/history.hpp"
#include "train/trainer.hpp"

namespace abrupt {

/// Training along a history. Where a segment begins, its trainer takes over the weights, the counters, and the state of
/// each parameter whose rule stays the same. A segment with more layers deepens the model, and keeps no state.
class SegmentedTrainer {
 public:
  /// At the step of `counters`, with the weights that `fill` gives and no optimizer state yet.
  SegmentedTrainer(History history, c10::Device device, const Trainer::Fill& fill, const Counters& counters = {});

  /// At a checkpoint of `run` that `last_resume_point` found, or without one at the run's first weights.
  static SegmentedTrainer restored(const Run& run, History history, c10::Device device,
                                   const std::optional<Counters>& resume_point);

  /// The trainer of the segment that led to this step.
  Trainer& trainer() { return *trainer_; }
  int64_t step() const { return trainer_->step(); }
  const History& history() const { return history_; }
  bool row_is_due() const { return rows_.contains(step()); }
  bool checkpoint_is_due() const { return checkpoints_.contains(step()); }

  void take_step();
  /// A step that the run has taken before. The counters are kept as if its row of metrics had been written.
  void repeat_step();
  /// Repeats the steps up to `last_step`, and refuses to arrive at other weights than `run` has there. Writes nothing.
  /// Returns false if the monitor stopped it.
  bool replay(const Run& run, int64_t last_step, const Monitor& monitor);

 private:
  void enter(const Segment& segment, const Trainer::Fill& fill, const Counters& counters,
             const CarriedState& carried = {});
  /// Hands the trainer's work on to that of the next segment.
  void cross_into(const Segment& segment);

  History history_;
  c10::Device device_;
  int64_t entered_ = 0;  // the first step of the trainer's segment
  std::unique_ptr<Trainer> trainer_;
  DueSteps rows_, checkpoints_;
};

/// Whether the update from `step` needs no optimizer state from before it.
bool starts_afresh(const History& history, int64_t step);

/// The counters of the run's last checkpoint, up to step `latest`, from which `history` can go on. Warns of each that
/// it passes over.
std::optional<Counters> last_resume_point(const Run& run, const History& history, int64_t latest, const Warn& warn);

}  // namespace abrupt

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"
#include "abrupt/core/error.hpp"

namespace abrupt {

enum class RunStatus { running, finished, interrupted, diverged };

/// Where a run's checkpoints come from.
enum class Origin {
  trained,    ///< by this library, from weights that it drew or took from another run
  imported,   ///< likewise, from a Hugging Face folder
  series,     ///< of Hugging Face folders that were trained elsewhere
  recorded,   ///< from another training loop, so there is no task or model
  quantized,  ///< from one checkpoint of another run
};

/// A run folder, for reading. Each call reads the files anew, so it can follow a run that is still training.
class Run {
 public:
  /// Only `experiment` and what builds on it (models and data) need the run's types to be in `registry`.
  explicit Run(std::filesystem::path folder, Registry registry = {}, Warn warn = {});

  const std::filesystem::path& folder() const { return folder_; }
  const Registry& registry() const { return registry_; }
  Origin origin() const { return origin_; }
  /// Whether this library took the run's steps, and so can replay them or go on.
  bool is_trained_here() const { return origin_ == Origin::trained || origin_ == Origin::imported; }
  /// A recorded run with the model and the data that its loop did not store: `config` names them, as types of the
  /// registry. It then has an `experiment`, models and held-out data, but still cannot be trained on.
  Run with_experiment(Json config) const;
  /// False for a recorded run that was given none.
  bool has_experiment() const { return origin_ != Origin::recorded || !given_config_.is_null(); }

  /// The folder's own name.
  std::string name() const;

  Json config() const;   ///< config.json
  Json record() const;   ///< run.json
  Json summary() const;  ///< summary.json, made anew from the other files if it is damaged
  RunStatus status() const;
  /// Warns if rows that the last checkpoint knows of are lost or changed, and of each line that it cannot read. With no
  /// `warn` it refuses such a line.
  Table metrics() const;
  std::vector<Floor> floors() const;
  /// The drops of the watched curves, those of the first curve first.
  std::vector<Drop> drops() const;
  /// The one that analyses, `zoom` and studies go by: the first of the first watched curve that changes it by a tenth.
  std::optional<Drop> main_drop() const;

  /// The steps that have a checkpoint, in order.
  std::vector<int64_t> checkpoints() const;
  /// The last step whose checkpoint is whole. Warns of each damaged one that it passes over.
  int64_t last_checkpoint() const;
  /// The last checkpoint at or before `step`, else the first.
  int64_t checkpoint_before(int64_t step) const;
  /// The first checkpoint at or after `step`, else the last.
  int64_t checkpoint_after(int64_t step) const;

  /// Refuses a config.json that was edited in anything but `drops` and `threads`.
  Experiment experiment() const;
  /// The model of a checkpoint, on the run's device, or on the CPU with a warning if this machine lacks that. The
  /// interventions that it was trained under are its permanent hooks; `Model::bare` leaves them out.
  Model model_at(int64_t step) const;
  Model model_at(int64_t step, const Compute& compute) const;
  /// The data of the held-out metrics.
  Batch held_out() const;
  /// The batch that took the weights from `step` to the next.
  Batch batch_at(int64_t step) const;

 private:
  std::filesystem::path folder_;
  Registry registry_;
  Warn warn_;
  Origin origin_ = Origin::trained;
  Json given_config_;
};

}  // namespace abrupt

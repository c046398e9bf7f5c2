#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/core/error.hpp"
#include "abrupt/core/json.hpp"
#include "abrupt/model/architecture.hpp"

namespace abrupt {

/// Hugging Face folders, by the step at which each was saved.
using CheckpointSeries = std::map<int64_t, std::filesystem::path>;

/// A file of the PEFT adapter that a folder holds, if it holds one.
std::optional<std::filesystem::path> adapter_in(const std::filesystem::path& folder);

/// The models' folders in `source`; none if it is a single model. A step comes from the folder's name or its
/// `trainer_state.json`. Refuses a model whose step is unknown or whose weights cannot be read, and two of one step.
CheckpointSeries find_series(const std::filesystem::path& source, const Warn& warn);

/// Rows of metrics, by their step.
using RowsByStep = std::map<int64_t, Json>;

/// What Hugging Face's Trainer logged, if it left a `trainer_state.json` in `source` or in its series. Its `loss` is
/// `train_loss` here, and the other names stay.
RowsByStep read_trainer_log(const std::filesystem::path& source, const CheckpointSeries& series);

/// Finds the checkpoints of a run that repeat earlier ones, whole or in a matrix. It holds checksums, and no weights.
class RepeatFinder {
 public:
  explicit RepeatFinder(std::filesystem::path run) : run_(std::move(run)) {}

  /// Takes the model of a step, whose checkpoint has been written.
  void add(int64_t step, const Model& model);

  /// Names the checkpoints as `series` does.
  void report(const CheckpointSeries& series, const Warn& warn) const;

 private:
  using Steps = std::vector<int64_t>;

  std::filesystem::path run_;
  std::map<uint32_t, Steps> by_weights_;
  std::map<std::pair<std::string, uint32_t>, Steps> by_matrix_;
};

}  // namespace abrupt

#pragma once

#include <memory>

#include "abrupt/run/run.hpp"
#include "io/safetensors.hpp"

namespace abrupt {

/// A folder in another program's format that a run takes its first weights from, and keeps a copy of.
class ImportedWeights {
 public:
  virtual ~ImportedWeights() = default;
  virtual const std::filesystem::path& path() const = 0;
  /// The names of the files that matter.
  virtual std::vector<std::string> files() const = 0;
  /// Gives a model its weights. Those that the folder lacks are drawn.
  virtual void fill(Model& model, uint64_t seed) const = 0;
};

/// Where a run's weights at step 0 come from: they are drawn, but for those taken from another run or imported.
/// It holds open files, and no weights.
class FirstWeights {
 public:
  /// Of a new run. Opens the checkpoint that `train.start_from` names, and refuses one that is missing or does not fit.
  FirstWeights(const Experiment& experiment, const Warn& warn);
  /// Of a new run, from a folder that has been checked against its model.
  FirstWeights(const Experiment& experiment, std::shared_ptr<const ImportedWeights> imported);
  /// Of a stored run, from its own folder alone.
  explicit FirstWeights(const Run& run);

  void fill(Model& model) const;

  /// Has `store` write these weights, all of a model's, in place of any that were drawn, taken or imported.
  void replace_by(NamedTensors weights) { replacement_ = std::move(weights); }

  /// Whether the run in `folder` took other values from `train.start_from` than these.
  bool differ_from_taken(const std::filesystem::path& folder) const;

  /// Writes what was taken or imported into a run's folder, and returns the `first_weights` of its run.json.
  Json store(const std::filesystem::path& folder) const;

 private:
  Json record_;
  std::optional<SafetensorsFile> donor_;
  std::vector<std::string> taken_;  // of the donor's tensors
  std::shared_ptr<const ImportedWeights> imported_;
  NamedTensors replacement_;
};

/// A run's copy of the folder that it began from, if there was one. Refuses a copy that was altered.
std::optional<std::filesystem::path> imported_copy(const Run& run);

/// Refuses what `train` would refuse of `train.start_from`, and writes nothing. Also refuses weights that have
/// changed since any of the `earlier_runs` of the experiment took them.
void check_start_from(const Experiment& experiment, const std::vector<std::filesystem::path>& earlier_runs = {});

}  // namespace abrupt

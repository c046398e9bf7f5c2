#pragma once

#include <filesystem>
#include <vector>

#include "abrupt/core/error.hpp"
#include "io/safetensors.hpp"
#include "run/metrics_log.hpp"
#include "run/record.hpp"

namespace abrupt {

/// What training carries from step to step, beside tensors.
struct Counters {
  int64_t step = 0;
  double seconds = 0;
  double loss_sum = 0;  ///< of the training batches since the last scheduled row of metrics
  int64_t loss_count = 0;
};

/// What tells a run's checkpoints from those of its other seeds.
struct Seeds {
  uint64_t init = 0;
  uint64_t data = 0;
};

/// What a checkpoint knows of its run. Those of the first release know neither.
struct Provenance {
  std::optional<Seeds> seeds{};
  std::optional<RowsDigest> rows{};
};

/// The checkpoint of one step of a run, whether it is there or not.
class Checkpoint {
 public:
  enum class Part { weights, everything };

  Checkpoint(const std::filesystem::path& run, int64_t step);

  /// The steps that have a checkpoint, in order.
  static std::vector<int64_t> steps_in(const std::filesystem::path& run);
  /// The last step, from `earliest` on, whose weights are whole. Warns of each damaged checkpoint that it passes over.
  static std::optional<int64_t> last_whole(const std::filesystem::path& run, const Warn& warn, int64_t earliest = 0);

  /// Appears whole or not at all.
  void write(const Counters& counters, const NamedTensors& weights, const NamedTensors& optimizer,
             const Provenance& provenance = {}) const;

  /// Empty where it is not stored, or cannot be read.
  Provenance provenance() const;
  void set_rows(const RowsDigest& rows) const;
  /// Says how it is not of the run that has this record, if it is not.
  std::optional<std::string> foreign_to(const Record& record) const;
  /// Checks the checksums of `part`, and throws at damage.
  Counters verify(Part part) const;
  bool is_whole(Part part) const;
  SafetensorsFile open_weights() const;
  /// Whether its weights are exactly these.
  bool holds(const NamedTensors& weights) const;
  void read_optimizer(const NamedTensors& optimizer) const;
  void remove_optimizer() const;
  /// Gives another run what there is of `part`, as its checkpoint of this step.
  void copy_to(const std::filesystem::path& run, Part part) const;
  void move_to(const std::filesystem::path& run) const;

 private:
  std::filesystem::path folder_;
  int64_t step_;
};

}  // namespace abrupt

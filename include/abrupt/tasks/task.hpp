#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "abrupt/core/json.hpp"
#include "abrupt/core/random.hpp"
#include "abrupt/curves/drops.hpp"
#include "abrupt/model/inputs.hpp"
#include "abrupt/model/options.hpp"

namespace abrupt {

enum class Loss { squared_error, cross_entropy };

/// Sequences and what the model should answer. Every tensor is on the CPU, and [batch, position] unless it says
/// otherwise.
struct Batch {
  at::Tensor tokens{};  ///< int64; undefined if there are only `features`
  /// int64 classes for a cross-entropy, and fp32 for a squared error. If that is of several outputs they are [batch,
  /// position, output], and a position's loss is their mean.
  at::Tensor targets;
  Loss loss = Loss::squared_error;
  at::Tensor weights{};                        ///< fp32, each target's share in the loss; undefined: equal shares
  std::map<std::string, at::Tensor> groups{};  ///< bool; each group gets metrics of its own, such as `loss_NAME`
  std::map<std::string, int64_t> counts{};     ///< reported beside the metrics as they are
  /// If not 0, each target is the next token, and a model is also measured on going on from that many tokens alone.
  int64_t prompt_length = 0;
  bool perplexity = false;  ///< whether the exponential of the `loss` is reported too
  at::Tensor features{};    ///< fp32 [batch, position, feature], if the task's `Dimensions` have any
  /// bool [batch, key] or [batch, query, key], true where attention may look. Undefined: everywhere.
  at::Tensor attention_mask{};

  Inputs inputs() const;
};

/// What a simple strategy scores, so that a plateau can be named.
struct Floor {
  std::string name;
  std::string metric;
  double value = 0;
};

/// A curve in which to look for drops.
struct Watch {
  std::string metric = "loss";
  Direction direction = Direction::down;
};

struct TaskInfo {
  Dimensions dimensions;
  /// The splits, each with its number of examples if it is a finite set. `train` and `held_out` must be there.
  std::map<std::string, std::optional<int64_t>> splits = {{"train", std::nullopt}, {"held_out", std::nullopt}};
  std::vector<Floor> floors{};
  std::vector<Watch> drops = {Watch{}};  ///< the default for a config's `drops`
};

/// One example to make.
struct Example {
  int64_t index;  ///< in a finite split, which of its examples
  Random random;  ///< the example's own random numbers
};

/// What probes read from a model's states, by name: [batch, position] or [batch, position, values]. A position where
/// any of them is NaN is left out.
using ProbeTargets = std::map<std::string, at::Tensor>;

/// A way in which a key may stand to a query, such as being the previous token. Heads are scored on these.
struct Relation {
  std::string name;
  at::Tensor holds;  ///< bool [batch or 1, query or 1, key]
};

struct Relations {
  std::vector<Relation> kinds;
  int64_t first_query = 0;           ///< earlier queries are not scored
  std::optional<int64_t> columns{};  ///< if the positions are the cells of a grid, row by row
  /// The kinds that hold what the answers are made of. `signatures` measures the attention on them.
  std::vector<std::string> ideal{};
};

/// Inputs that are made to show a mechanism.
struct Showcase {
  Json labels;  ///< an object, whose keys become columns
  Batch batch;
};

/// A source of data. It keeps no state between calls: that is what lets a run resume exactly.
class Task {
 public:
  virtual ~Task() = default;
  virtual TaskInfo info() const = 0;
  virtual Batch batch(const std::string& split, std::span<Example> examples) const = 0;

  /// Told whether the model is causal, before anything else is asked. A text then takes the objective that fits.
  virtual void follow_model(bool /*causal*/) {}
  /// False if the config leaves the data out, as that of an imported model may.
  virtual bool names_its_data() const { return true; }
  /// By default, whether a held-out example has one.
  virtual bool has_attention_mask() const;

  // What the analyses look for in a batch of this task.

  /// By default the batch's own targets, classes one-hot, and for a question with an answer the token that is answered.
  virtual ProbeTargets probe_targets(const Batch& batch) const;

  /// By default `itself`, `previous` and the batch's groups, or for a question with an answer those around the
  /// `source`.
  virtual Relations relations(const Batch& batch) const;

  /// For each example a changed one of the same length, into whose run `patching` puts the example's activations. By
  /// default the example before it.
  virtual Batch counterfactual(const Batch& batch) const;

  /// Further batches on which `attention` draws the heads. By default none.
  virtual std::vector<Showcase> showcases(const Batch& /*batch*/) const { return {}; }
};

/// The batch that a step trains on. A finite training set is gone through in epochs, each in a new order.
Batch training_batch(const Task& task, uint64_t data_seed, int64_t step, int64_t size);

/// A fixed sample of a split: its first `size` examples, or all that it has.
Batch fixed_sample(const Task& task, uint64_t task_seed, const std::string& split, int64_t size);

}  // namespace abrupt

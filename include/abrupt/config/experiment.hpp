#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "abrupt/config/registry.hpp"
#include "abrupt/core/json.hpp"
#include "abrupt/model/interventions.hpp"
#include "abrupt/optim/schedule.hpp"

namespace abrupt {

/// That many steps, spaced evenly in the logarithm from 1 to the end of the schedule.
struct LogSpaced {
  int64_t count = 2;
};

/// When something happens, beside the first and the last step: every so many steps, at listed steps, or log-spaced.
using Cadence = std::variant<int64_t, std::vector<int64_t>, LogSpaced>;

enum class KeepOptimizer { all, last };

/// Parameters whose first values are taken from another run's checkpoint.
struct StartFrom {
  std::string run;                                       ///< its folder
  std::optional<int64_t> step{};                         ///< its last checkpoint if empty
  std::optional<std::vector<std::string>> components{};  ///< a list like `freeze`; the frozen ones if empty
};

struct TrainOptions {
  int64_t steps = 50000;
  int64_t batch_size = 256;
  Cadence eval_every = 100;
  int64_t eval_size = 1024;
  Cadence checkpoint_every = 1000;
  KeepOptimizer keep_optimizer = KeepOptimizer::all;
  Schedule schedule;
  std::optional<double> clip_norm;  ///< the largest norm of all gradients together
  std::vector<std::string> freeze;  ///< components, or patterns of parameter names; `!` in front excepts one
  Interventions interventions{};    ///< in force in every step and every row of metrics
  std::optional<StartFrom> start_from{};
  std::optional<int64_t> micro_batch_size{};  ///< the most examples in one pass; a larger batch accumulates gradients
  /// Whether to train with `Compute::recompute`. If empty: where whitening costs far more than that does.
  std::optional<bool> recompute{};
  std::vector<std::string> measure{};  ///< the measurements that each row of metrics also has
};

/// A whole config. Change it freely: whatever runs it checks it again.
struct Experiment {
  uint64_t seed = 0;
  std::optional<uint64_t> init_seed;  ///< `seed` if empty
  std::optional<uint64_t> data_seed;  ///< `seed` if empty
  std::string device = "auto";
  std::optional<Precision> precision = Precision::fp32;  ///< empty is "auto"
  bool tf32 = false;                                     ///< lets a GPU train with TF32 products
  Kernels kernels = Kernels::tuned;
  std::optional<int64_t> threads;   ///< the cores that this process may use if empty
  Json task = Json::object();       ///< JSON, as its keys depend on its type
  Json optimizer = Json::object();  ///< likewise
  /// Likewise, but without the keys that follow from `type` or `width`, so that they go on following them.
  Json model = Json::object();
  TrainOptions train;
  std::optional<std::vector<Watch>> drops;  ///< the task's choice if empty
  Registry registry;
};

/// Changes to a config, each `path.to.key=VALUE`. VALUE is JSON, else a string.
using Overrides = std::vector<std::string>;

Experiment parse_experiment(const Json& config, const Overrides& overrides = {}, const Registry& registry = {});
Experiment load_experiment(const std::filesystem::path& file, const Overrides& overrides = {},
                           const Registry& registry = {});

/// The config, checked, with every default filled in.
Json to_json(const Experiment& experiment);

std::unique_ptr<Task> make_task(const Experiment& experiment);

/// The experiment's model, with all weights zero.
Model make_model(const Experiment& experiment, const Compute& compute = {});

/// The `train.eval_size` examples of a split on which metrics are taken.
Batch evaluation_data(const Experiment& experiment, const std::string& split = "held_out");

}  // namespace abrupt

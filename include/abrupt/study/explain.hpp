#pragma once

#include <filesystem>

#include "abrupt/core/monitor.hpp"
#include "abrupt/run/run.hpp"

namespace abrupt {

/// Something to hand a fresh model, so as to see how much sooner it then learns.
struct HandedPart {
  std::string name;
  std::string kind;  ///< `pattern`, `values`, `mlp` or `embedding`
  std::optional<int64_t> layer{};
  Json changes = Json::object();  ///< to the run's config, by `path.to.key`
  /// If not null, the same changes with the donor's untrained weights. To help, a part must also beat those.
  Json placebo{};
};

struct ExplainOptions {
  int64_t seeds = 8;                     ///< of the control, and of each part
  std::optional<uint64_t> first_seed{};  ///< by default the one after the run's
  std::optional<int64_t> jobs{};         ///< as in a sweep
  std::vector<HandedPart> parts{};       ///< empty: those that the run's final model relies on
  /// Told what the training will cost before any of it, and later each stage as it begins.
  std::function<void(const std::string& sentence)> on_stage{};
};

/// Says why a run's main drop came when it did. It replays the drop densely, finds the circuit after it and dates its
/// parts. Then it trains fresh seeds in the study `folder`, with each part handed over and with none, and stops each
/// run once that has learned. Called again, it goes on where it stopped.
///
/// Returns `control`, `parts` with the most helpful first, and `findings`, or null if the monitor stopped it. The
/// result is also stored, as explanation.json in the study and in the run's `analysis` folder.
Json explain(const Run& run, const std::filesystem::path& folder, const ExplainOptions& options = {},
             const Monitor& monitor = {});

}  // namespace abrupt

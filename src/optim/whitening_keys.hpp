#pragma once

#include <optional>

#include "abrupt/optim/update_rule.hpp"
#include "ops/whitening_options.hpp"

namespace abrupt {

/// The most iterations that are safe with the other options.
int64_t most_iterations(const Whitening& options);

/// How a config tells SWAN or Muon to whiten.
class WhiteningKeys {
 public:
  /// Reads `whitening`, which is `method` by default, its own keys, and `precision`.
  WhiteningKeys(Fields& fields, WhiteningMethod method);

  Whitening in_step(const StepInfo& info) const;

 private:
  Whitening options_;
  std::optional<Precision> precision_;  // the run's if empty
};

}  // namespace abrupt

#pragma once

#include "abrupt/solvers/quantization.hpp"
#include "abrupt/train/train.hpp"

namespace abrupt {

struct QuantizeOptions {
  std::optional<int64_t> step{};  ///< the last checkpoint if empty
  QuantizationOptions quantization{};
  int64_t examples = 128;  ///< of the training data, to fit to
  Overrides overrides{};   ///< as `evaluate_checkpoint` takes them; the new run keeps them
};

/// Makes a run whose one checkpoint is the quantized one of `run`, with its metrics. It can be measured, not trained.
/// The monitor's steps are blocks.
Run quantize(const Run& run, const std::filesystem::path& folder, const QuantizeOptions& options = {},
             const Monitor& monitor = {});

}  // namespace abrupt

#pragma once

#include "abrupt/methods/quantization/matrix.hpp"
#include "abrupt/train/train.hpp"

namespace abrupt {

struct QuantizeOptions {
  std::optional<int64_t> step{};  ///< the last checkpoint if empty
  QuantizationOptions quantization{};
  /// Of the training data, to fit to. If empty 128, or as many as hold 4 tokens for each input of the widest matrix.
  std::optional<int64_t> examples{};
  Overrides overrides{};  ///< as `evaluate_checkpoint` takes them; the new run keeps them
};

/// Makes a run whose one checkpoint is the quantized one of `run`, with its metrics. It can be measured, not trained.
/// The monitor's steps are blocks.
Run quantize(const Run& run, const std::filesystem::path& folder, const QuantizeOptions& options = {},
             const Monitor& monitor = {});

}  // namespace abrupt

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "abrupt/ops/block_form.hpp"

namespace abrupt {

/// The deviation of each component's first weights. Biases start at 0, and the scales of norms at 1.
struct InitialDeviations {
  double attention = 0.02;
  double mlp = 0.02;
  double token_embedding = 0.02;
  double position_embedding = 0.02;
  double readout = 0.02;
};

/// The `model` of a config. The defaults are the `bert` preset at the paper's size.
struct ModelOptions {
  std::string type = "bert";
  int64_t width = 768;
  int64_t layers = 4;
  std::optional<int64_t> mlp_width;  ///< 4 × width if empty
  std::optional<int64_t> positions;  ///< the longest sequence; the task's length if empty
  BlockForm block;
  bool biases = true;
  bool tied_readout = false;          ///< the readout's matrix is the token embedding
  std::optional<int64_t> zero_token;  ///< a token whose embedding is held at zero
  InitialDeviations init_std;
};

/// What a task needs of a model.
struct Dimensions {
  int64_t vocabulary = 0;
  int64_t positions = 0;
  int64_t outputs = 1;  ///< at each position: 1 for a real number, else the number of classes
};

}  // namespace abrupt

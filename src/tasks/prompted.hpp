#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "abrupt/core/fields.hpp"
#include "abrupt/tasks/task.hpp"

// The tasks whose sequences are a question, a separator, and an answer of the question's length.

namespace abrupt {

/// What a strategy scores on one token, in the mean.
struct Level {
  double loss = 0;
  double accuracy = 1;
};

/// The level of a guess from the right distribution: its entropy, and its largest probability.
Level guessing(std::span<const double> probabilities);

/// The level of scoring `one` on that share of the tokens, and `other` on the rest.
Level mixed(double share, Level one, Level other);

/// What a strategy scores on a group of positions; on the whole answer if that is empty.
struct Strategy {
  std::string name;
  std::string group;
  Level level;
};

/// The layout that these tasks share. The last token of the answer is a target only, so there are 2 × length positions.
struct Prompted {
  int64_t length = 0;
  int64_t separator = 0;
  int64_t vocabulary = 0;
  bool train_on_prompt = false;

  /// `question` is the level of guessing one of its tokens, which counts if the prompt is trained on.
  TaskInfo info(const std::vector<Strategy>& strategies, Level question) const;

  /// All tensors are [batch, length]. The groups are of the answers.
  Batch batch(const at::Tensor& questions, const at::Tensor& answers,
              const std::map<std::string, at::Tensor>& groups) const;
};

/// [examples, length] integers, each uniform from 1 to `largest`.
at::Tensor draw_integers(std::span<Example> examples, int64_t length, int64_t largest);

}  // namespace abrupt

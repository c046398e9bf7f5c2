#pragma once

#include <string>
#include <vector>

#include "abrupt/experiment/experiment.hpp"
#include "optim/optimizer.hpp"

namespace abrupt {

/// The experiment's optimizer, as yet without parameters.
Optimizer make_optimizer(const Experiment& experiment);

bool is_frozen(const Parameter& parameter, const TrainOptions& train);

/// The splits that a row of metrics covers beside the held-out one. An endless training set has `train_loss` instead.
std::vector<std::string> other_evaluated_splits(const TaskInfo& info);

std::vector<Watch> read_watches(const Json& list);

}  // namespace abrupt

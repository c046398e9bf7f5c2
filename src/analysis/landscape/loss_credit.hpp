#pragma once

#include "abrupt/core/json.hpp"
#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt::analysis {

/// Shares out the change of the batch's loss from `earlier` to `model` among the heads and the other components. A
/// weight's credit is its change times the gradient, integrated along the straight line between the two.
Table loss_credit(const Model& earlier, const Model& model, const Batch& batch);

}  // namespace abrupt::analysis

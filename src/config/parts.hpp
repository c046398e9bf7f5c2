#pragma once

#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"
#include "config/selection.hpp"
#include "optim/optimizer.hpp"

namespace abrupt {

/// The experiment's optimizer, as yet without parameters.
Optimizer make_optimizer(const Experiment& experiment);

/// The experiment as `to_json` checks it, with what its task, its model and its optimizer left open filled in.
Experiment checked(Experiment experiment);

/// Reads the `model` of a config.
std::unique_ptr<Architecture> read_architecture(Fields& fields, const Registry& registry, const Dimensions& dimensions);

std::shared_ptr<const Architecture> make_architecture(const Experiment& experiment, const Dimensions& dimensions);
std::shared_ptr<const Architecture> make_architecture(const Experiment& experiment);

/// The number of layers of a model that a fork can grow, and 0 for any other.
int64_t depth_of(const Experiment& experiment);

/// Whether the model's key `positions` is its longest sequence. A user's model may mean something else by that name.
bool has_length_key(const Experiment& experiment);

/// The length of the longest sequence that the model takes.
int64_t positions_of(const Experiment& experiment);

std::vector<PlannedParameter> plan_parameters(const Experiment& experiment);

/// What runs the model's blocks in training, as `ops::block_kernels` names it.
std::string training_kernels(const Experiment& experiment, const Compute& compute);

/// Gives the model the depth that it has in an earlier config of the same run, before it grew.
void take_depth_from(const Json& stored_config, Experiment& experiment);

/// Tells the task whether its model is causal. It is, unless the key `model.causal` or the type's preset says
/// otherwise.
void fit_to_model(Task& task, const Experiment& experiment);

/// Why weights that were trained in one experiment cannot take the task of another, as "has …, but …"; else empty.
std::string task_misfit(const Experiment& trained, const Experiment& asked);

/// Whether any hands the model something. A row of metrics then also has the model's scores without interventions.
bool gives_help(const Interventions& interventions);
constexpr const char* unaided_prefix = "unaided/";

/// The splits that a row of metrics covers beside the held-out one. An endless training set has `train_loss` instead.
std::vector<std::string> other_evaluated_splits(const TaskInfo& info);

/// "KEY is VALUE LEFT_PLACE and VALUE RIGHT_PLACE" for the first key in which two experiments differ; else empty.
std::string first_difference(const Experiment& left, const std::string& left_place, const Experiment& right,
                             const std::string& right_place);

std::vector<Watch> read_watches(const Json& list);

}  // namespace abrupt

#pragma once

#include "abrupt/train/train.hpp"
#include "train/segmented_trainer.hpp"

namespace abrupt {

/// Takes a training to `last_step`, writing the run's metrics, checkpoints and summary. The caller holds the folder's
/// lock. If the training is past step 0, the run has a checkpoint of its step.
void run_loop(SegmentedTrainer& training, const Run& run, int64_t last_step, const Monitor& monitor);

void write_summary(const Run& run, const std::string& status, const Json& more = Json::object());

}  // namespace abrupt

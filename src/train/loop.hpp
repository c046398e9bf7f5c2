#pragma once

#include "abrupt/train/train.hpp"
#include "train/segmented_trainer.hpp"

namespace abrupt {

/// Trains on to `last_step`, writing the run's metrics, checkpoints and summary. The caller holds the folder's
/// lock. If it is past step 0, the run has a checkpoint of its step.
void run_loop(SegmentedTrainer& training, const Run& run, int64_t last_step, const Monitor& monitor);

}  // namespace abrupt

#pragma once

#include "abrupt/train/train.hpp"
#include "train/trainer.hpp"

namespace abrupt {

/// Takes a trainer to `last_step`, writing the run's metrics, checkpoints and summary. The caller holds the folder's
/// lock. A trainer past step 0 has been restored from the run's checkpoint of its step.
void run_loop(Trainer& trainer, const Run& run, const TrainOptions& options, int64_t last_step, const Monitor& monitor);

}  // namespace abrupt

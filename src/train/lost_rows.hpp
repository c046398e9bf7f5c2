#pragma once

#include "train/segmented_trainer.hpp"

namespace abrupt {

/// If the run's rows of metrics are not those that its checkpoint of `step` knows, replays them, with a warning. It
/// writes them only if the replay meets that checkpoint, and else warns that they stay lost. The caller holds the
/// folder's lock. Returns false if the monitor stopped it.
bool restore_rows(const Run& run, const History& history, c10::Device device, int64_t step, const Monitor& monitor);

}  // namespace abrupt

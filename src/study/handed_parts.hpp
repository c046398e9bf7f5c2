#pragma once

#include "abrupt/study/explain.hpp"

namespace abrupt {

/// The parts of a run's final model that are worth handing over: the attention of the heads that it needs most, the
/// values and the MLPs of the layers that it needs most, and its embeddings.
std::vector<HandedPart> parts_to_hand_over(const Run& run, const Warn& warn);

}  // namespace abrupt

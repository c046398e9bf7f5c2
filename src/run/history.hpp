#pragma once

#include <vector>

#include "abrupt/run/run.hpp"
#include "run/record.hpp"

namespace abrupt {

/// A config, and the first step whose update it governs.
struct Segment {
  int64_t from_step = 0;
  Experiment experiment;
};

/// A run's segments in order. The first is from step 0, and no two are from one step.
using History = std::vector<Segment>;

History history_of(const Run& run);

/// Puts a segment in the place of all from its step on.
void add_segment(History& history, Segment segment);

/// The segment that governs the update from `step`.
const Segment& segment_from(const History& history, int64_t step);
/// The segment that led to `step`: a step's row of metrics and its checkpoint belong to it.
const Segment& segment_to(const History& history, int64_t step);

StoredSegment to_stored(const Segment& segment);

/// The step up to which a fork has its parent's past; 0 for any other run.
int64_t shared_steps(const Run& run);

}  // namespace abrupt

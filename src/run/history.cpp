#include "run/history.hpp"

#include <algorithm>

#include "config/fingerprint.hpp"

namespace abrupt {

History history_of(const Run& run) {
  if (run.origin() == Origin::recorded) return {{0, run.experiment()}};
  History history;
  for (const StoredSegment& stored : read_record(run.folder()).segments) {
    add_segment(history, {stored.from_step, parse_stored(stored.config, run.registry())});
  }
  return history;
}

void add_segment(History& history, Segment segment) {
  while (!history.empty() && history.back().from_step >= segment.from_step) history.pop_back();
  history.push_back(std::move(segment));
}

const Segment& segment_from(const History& history, int64_t step) {
  return *std::prev(std::ranges::upper_bound(history, step, {}, &Segment::from_step));
}

const Segment& segment_to(const History& history, int64_t step) {
  return segment_from(history, std::max<int64_t>(step - 1, 0));
}

StoredSegment to_stored(const Segment& segment) {
  return {segment.from_step, to_json(segment.experiment), data_fingerprint(segment.experiment)};
}

int64_t shared_steps(const Run& run) { return read_record(run.folder()).parent.value_or(Parent()).step; }

}  // namespace abrupt

#include "run/history.hpp"

#include <algorithm>

#include "run/layout.hpp"

namespace abrupt {

History history_of(const Run& run) {
  const Json record = run.record();
  History history;
  for (const Json& segment : record.at("stretches")) {
    add_segment(history, {segment.at("from_step"), parse_experiment(segment.at("config"), {}, run.registry())});
  }
  if (history.empty() || history.front().from_step != 0) {
    throw InputError(run.folder() / run_folder::record, " is damaged: it lacks the segment from step 0");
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

Json to_json(const Segment& segment) {
  return {{"from_step", segment.from_step}, {"config", to_json(segment.experiment)}};
}

int64_t shared_steps(const Run& run) {
  const Json parent = run.record().value("parent", Json());
  return parent.is_null() ? 0 : parent.at("step").get<int64_t>();
}

}  // namespace abrupt

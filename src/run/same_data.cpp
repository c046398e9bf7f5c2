#include "run/same_data.hpp"

#include "config/fingerprint.hpp"

namespace abrupt {

void require_same_positions(const Run& run) {
  const StoredSegment first = read_record(run.folder()).segments.front();
  const bool is_learned = first.config.at("model").value("position_encoding", Json()) == "learned";
  // No built-in task has padding.
  if (!first.fingerprint.is_null() || !is_learned || Registry().tasks.contains(first.config.at("task").at("type")))
    return;
  const at::Tensor mask = evaluation_data(parse_stored(first.config, run.registry())).attention_mask;
  if (!mask.defined() || mask.dim() != 2 || !mask.slice(1, 1).gt(mask.slice(1, 0, -1)).any().item<bool>()) return;
  throw InputError(run.folder(), " was trained when padding still took up learned positions; to keep its positions, ",
                   "have its task give the attention mask as [batch, query, key]");
}

void require_same_data(const Run& run, int64_t step) {
  require_same_positions(run);
  const Record record = read_record(run.folder());
  const int64_t first = record.stored_segment_from(step).from_step;
  for (const auto& [from_step, config, fingerprint] : record.segments) {
    if (from_step < first || fingerprint.is_null()) continue;
    const std::string change = data_change(fingerprint, data_fingerprint(parse_stored(config, run.registry())));
    if (change.empty()) continue;
    throw InputError("the task ", config.at("task").at("type"), " has changed since ", run.folder(),
                     " was trained: ", change,
                     "; restore the task, or train on with it as it is now in a fork with --set task.fingerprint=null");
  }
}

Json last_fingerprint(const Run& run) { return read_record(run.folder()).segments.back().fingerprint; }

void inherit_fingerprints(Record& fork, const Run& parent, int64_t step) {
  const Record past = read_record(parent.folder());
  for (StoredSegment& segment : fork.segments) {
    if (segment.from_step < step) segment.fingerprint = past.stored_segment_from(segment.from_step).fingerprint;
  }
}

}  // namespace abrupt

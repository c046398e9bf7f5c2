#include "recording.hpp"

#include <fstream>

#include "config/parts.hpp"
#include "core/names.hpp"
#include "run/checkpoint.hpp"
#include "run/layout.hpp"
#include "run/metrics_log.hpp"
#include "run/start.hpp"
#include "run/summary.hpp"

namespace abrupt::python {
namespace {

/// Replaces the last line of a file by one write, so that a kill leaves the old line or the new one.
void overwrite_last_line(const Path& file, uintmax_t offset, std::string line) {
  line.resize(std::max<size_t>(line.size(), file_size(file) - offset - 1), ' ');
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  stream.seekp(static_cast<std::streamoff>(offset));
  if (!(stream << line + "\n").flush()) throw Error("cannot write ", file);
}

}  // namespace

Recording::Recording(Path folder, Json config, const Json& machine, const Json& parameter_names, bool resumes)
    : folder_(std::move(folder)), config_(std::move(config)) {
  read_watches(config_.at("drops"));
  const bool goes_on = resumes && run_folder::holds_run(folder_);
  if (!goes_on) require_vacant(folder_);
  create_folder(folder_);
  lock_.emplace(folder_, warn);
  if (!goes_on) {
    start_run(folder_, config_, [&] {
      write_json(folder_ / run_folder::parameter_names, parameter_names);
      return Record{.machine = machine, .segments = {{0, config_}}};
    });
  } else if (Run(folder_).origin() != Origin::recorded ||
             read_json(folder_ / run_folder::parameter_names) != parameter_names) {
    throw InputError(folder_, " holds a run that was not recorded from a module with these parameters");
  }
  write_summary(Run(folder_), RunStatus::running);
}

void Recording::write_row(const Json& row) {
  const int64_t step = row.at("step");
  const Path file = folder_ / run_folder::metrics;
  if (!rows_ || !events_) {
    abandon_rows_from(step);
    begin(step);
    rows_.emplace(file, OutputFile::Mode::append);
    events_.emplace(folder_ / run_folder::tensorboard, step);
  }
  Json news = row;
  if (last_row_.is_null() || last_row_.at("step") != step) {
    last_row_offset_ = file_size(file);
    rows_->write(to_text(row) + "\n");
  } else {
    overwrite_last_line(file, last_row_offset_, to_text(row));
    for (const auto& [name, value] : last_row_.items()) {
      if (name != "step" && row.value(name, Json()) == value) news.erase(name);
    }
  }
  events_->write(news);
  last_row_ = row;
}

void Recording::checkpoint(int64_t step, const NamedTensors& weights) {
  begin(step);
  sync();
  const Checkpoint checkpoint(folder_, step);
  if (earlier_checkpoints_.contains(step)) {
    if (checkpoint.is_whole(Checkpoint::Part::weights) && checkpoint.open_weights().names() == keys_of(weights) &&
        checkpoint.holds(weights)) {
      return;  // the one that the loop resumed from
    }
    abandon_checkpoint(step);
  }
  checkpoint.write({.step = step}, weights, {});
}

void Recording::close(bool finished) {
  sync();
  rows_.reset();
  events_.reset();
  write_summary(Run(folder_), finished ? RunStatus::finished : RunStatus::interrupted);
  lock_.reset();
}

void Recording::begin(int64_t step) {
  if (has_begun_) return;
  // A try that begins at step 0 shares nothing with the earlier one. Any other may have loaded that step's checkpoint.
  const int64_t first_abandoned = step == 0 ? 0 : step + 1;
  for (const int64_t stored : Checkpoint::steps_in(folder_)) {
    earlier_checkpoints_.insert(stored);
    if (stored >= first_abandoned) abandon_checkpoint(stored);
  }
  abandon_rows_from(first_abandoned);
  take_config_from(step);
  has_begun_ = true;
}

void Recording::take_config_from(int64_t step) {
  Record record = read_record(folder_);
  std::erase_if(record.segments, [&](const StoredSegment& segment) { return segment.from_step >= step; });
  if (record.segments.empty() || record.segments.back().config != config_) record.segments.push_back({step, config_});
  write_record(folder_, record);
  write_json(folder_ / run_folder::config, config_);
}

void Recording::abandon_rows_from(int64_t step) {
  Table rows = salvage_metrics(folder_);
  if (std::erase_if(rows, [&](const Json& row) { return row.at("step") >= step; }) > 0) aside();
  write_table(folder_ / run_folder::metrics, rows);  // also without a line that a kill cut short
}

void Recording::abandon_checkpoint(int64_t step) {
  create_folder(aside() / run_folder::checkpoints);
  Checkpoint(folder_, step).move_to(aside());
  earlier_checkpoints_.erase(step);
  if (exists(folder_ / "analysis") && !exists(aside() / "analysis")) rename(folder_ / "analysis", aside() / "analysis");
}

const Path& Recording::aside() {
  if (!aside_.empty()) return aside_;
  Path folder = folder_ / "abandoned-1";
  for (int number = 2; exists(folder); ++number) folder = folder_ / detail::concat("abandoned-", number);
  create_folder(folder);
  for (const char* file : {run_folder::metrics, run_folder::parameter_names, run_folder::record, run_folder::config}) {
    if (exists(folder_ / file)) write_copy(folder_ / file, folder / file);
  }
  write_summary(Run(folder), RunStatus::interrupted);
  return aside_ = folder;
}

void Recording::sync() {
  if (rows_) rows_->sync();
  if (events_) events_->sync();
}

}  // namespace abrupt::python

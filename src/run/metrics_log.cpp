#include "run/metrics_log.hpp"

#include "abrupt/core/error.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace {

/// Leaves the run with the rows before `first_step`, and returns the last of those.
Json rewind(const std::filesystem::path& run, int64_t first_step) {
  Table rows = read_metrics(run);
  std::erase_if(rows, [&](const Json& row) { return row.at("step") >= first_step; });
  write_table(run / run_folder::metrics, rows);
  return rows.empty() ? Json() : rows.back();
}

}  // namespace

Table read_metrics(const std::filesystem::path& run) {
  Table rows;
  if (!exists(run / run_folder::metrics)) return rows;
  for_each_row(run / run_folder::metrics, TornLine::ignore, [&](Json& row) {
    if (!row["step"].is_number_integer()) throw InputError("a row needs a whole number as its step");
    rows.push_back(std::move(row));
  });
  return rows;
}

MetricsLog::MetricsLog(const std::filesystem::path& run, int64_t first_step)
    : last_row_(rewind(run, first_step)),
      rows_(run / run_folder::metrics, OutputFile::Mode::append),
      events_(run / run_folder::tensorboard, first_step) {}

void MetricsLog::append(const Json& row) {
  rows_.write(to_text(row) + "\n");
  events_.write(row);
  last_row_ = row;
}

void MetricsLog::sync() {
  rows_.sync();
  events_.sync();
}

}  // namespace abrupt

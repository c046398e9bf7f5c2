#include "run/metrics_log.hpp"

#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace {

/// Leaves the file with the rows before `first_step`, and returns the last of those.
Json rewind(const std::filesystem::path& file, int64_t first_step) {
  Table rows = exists(file) ? read_table(file, TornLine::ignore) : Table();
  std::erase_if(rows, [&](const Json& row) { return row.at("step") >= first_step; });
  write_table(file, rows);
  return rows.empty() ? Json() : rows.back();
}

}  // namespace

MetricsLog::MetricsLog(const std::filesystem::path& run, int64_t first_step)
    : last_row_(rewind(run / run_folder::metrics, first_step)),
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

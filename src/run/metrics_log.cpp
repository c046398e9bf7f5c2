#include "run/metrics_log.hpp"

#include "abrupt/core/error.hpp"
#include "io/checksum.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {

Table read_metrics(const std::filesystem::path& run) {
  Table rows;
  if (!exists(run / run_folder::metrics)) return rows;
  for_each_row(run / run_folder::metrics, TornLine::ignore, [&](Json& row) {
    if (!row["step"].is_number_integer()) throw InputError("a row needs a whole number as its step");
    rows.push_back(std::move(row));
  });
  return rows;
}

Table salvage_metrics(const std::filesystem::path& run, const Warn& warn) {
  try {
    return read_metrics(run);
  } catch (const InputError&) {
    std::ifstream file = open_input(run / run_folder::metrics);
    Table rows;
    int64_t number = 1;
    for (std::string line; std::getline(file, line); ++number) {
      Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (row.contains("step") && row["step"].is_number_integer()) {
        rows.push_back(std::move(row));
      } else if (warn && line.find_first_not_of(" \t\r") != std::string::npos) {
        warn(detail::concat("line ", number, " of ", run / run_folder::metrics, " is damaged; passing over it"));
      }
    }
    return rows;
  }
}

bool RowsDigest::matches(const Table& rows, bool finished) const {
  uint32_t found = 0;
  std::optional<uint32_t> found_stop_row;
  for (const Json& row : rows) {
    if (row.at("step") < end_step) found = crc32c(to_text(row), found);
    if (row.at("step") == end_step) found_stop_row = crc32c(to_text(row));
  }
  return found == checksum && (!finished || !stop_row || found_stop_row == stop_row);
}

MetricsLog::MetricsLog(const std::filesystem::path& run, int64_t first_step)
    : rows_(rewind(run, first_step), OutputFile::Mode::append), events_(run / run_folder::tensorboard, first_step) {}

std::filesystem::path MetricsLog::rewind(const std::filesystem::path& run, int64_t first_step) {
  Table rows = salvage_metrics(run);
  std::erase_if(rows, [&](const Json& row) { return row.at("step") >= first_step; });
  for (const Json& row : rows) remember(row);
  write_table(run / run_folder::metrics, rows);
  return run / run_folder::metrics;
}

void MetricsLog::remember(const Json& row) {
  checksum_before_last_ = std::exchange(checksum_, crc32c(to_text(row), checksum_));
  last_row_ = row;
}

RowsDigest MetricsLog::digest(int64_t step, bool row_is_due) const {
  if (row_is_due) return {step + 1, checksum_};
  if (last_row_.is_null() || last_row_.at("step") != step) return {step, checksum_};
  return {step, checksum_before_last_, crc32c(to_text(last_row_))};
}

void MetricsLog::append(const Json& row) {
  rows_.write(to_text(row) + "\n");
  events_.write(row);
  remember(row);
}

void MetricsLog::sync() {
  rows_.sync();
  events_.sync();
}

}  // namespace abrupt

#include <algorithm>
#include <map>

#include "curves/logs/keys.hpp"
#include "curves/logs/rows.hpp"
#include "io/csv.hpp"
#include "io/row_labels.hpp"

namespace abrupt::logs {
namespace {

/// The columns that make up one run's rows.
struct RunColumns {
  Row row;
  std::vector<size_t> columns;  ///< of each entry

  void add(std::string_view key, size_t column) {
    row.entries.push_back({key});
    columns.push_back(column);
  }
};

constexpr std::string_view after_run = " - ";

bool names_run(std::string_view column) { return column.find(after_run) != std::string_view::npos; }
bool is_extreme(std::string_view column) { return column.ends_with("__MIN") || column.ends_with("__MAX"); }

/// W&B writes the chart's axis, then `RUN - KEY`, `RUN - KEY__MIN` and `RUN - KEY__MAX` for each run and key.
bool is_chart(const std::vector<std::string>& header) {
  constexpr int most_added = 10;  // columns that someone has put beside the export
  const auto of_runs = std::ranges::count_if(header, names_run);
  const auto others = std::ssize(header) - of_runs - std::ranges::count(header, "");
  return of_runs > 0 && others <= (std::ranges::any_of(header, is_extreme) ? 1 + most_added : 1);
}

std::vector<RunColumns> columns_of_chart(const std::vector<std::string>& header) {
  RunColumns shared;
  for (size_t column = 0; column < header.size(); ++column) {
    if (!header[column].empty() && !names_run(header[column])) shared.add(header[column], column);
  }
  // The axis may have any name. If it is a clock, each run has a column of steps too.
  if (const auto& axes = shared.row.entries; axes.size() == 1 && axes[0].key.find("Time") == std::string_view::npos) {
    shared.row.step_key = axes[0].key;
  }
  std::vector<RunColumns> runs;
  std::map<std::string_view, size_t> places;
  for (size_t column = 0; column < header.size(); ++column) {
    const std::string_view name = header[column];
    if (!names_run(name) || is_extreme(name)) continue;
    const std::string_view run = name.substr(0, name.rfind(after_run));
    const auto [place, is_new] = places.try_emplace(run, runs.size());
    if (is_new) runs.emplace_back(shared).row.run = run;
    runs[place->second].add(name.substr(run.size() + after_run.size()), column);
  }
  return runs;
}

std::vector<RunColumns> columns_of_table(const std::vector<std::string>& header) {
  RunColumns run;
  for (size_t column = 0; column < header.size(); ++column) {
    if (!header[column].empty()) run.add(header[column], column);
  }
  return {run};
}

}  // namespace

void read_csv_rows(Lines& lines, std::string_view metric, Decimal decimal, const VisitRow& visit) {
  CsvReader table(lines, decimal);
  const std::vector<std::string>& header = table.header();
  const bool has_runs = is_chart(header) && std::ranges::find(header, metric) == header.end();
  auto runs = has_runs ? columns_of_chart(header) : columns_of_table(header);
  // In a long table, a row's first cell may name a metric that is called "total".
  const bool is_long = std::ranges::any_of(header, [](const std::string& name) { return is_word(name, "value"); });
  while (table.next()) {
    if (!is_long && !parse_number(table.text(0)) && row_label_of(table.text(0)) == RowLabel::total) continue;
    for (auto& [row, columns] : runs) {
      row.line = lines.number();
      for (size_t index = 0; index < columns.size(); ++index) {
        const std::optional<double> number = table.number(columns[index]);
        row.entries[index] = {row.entries[index].key, number.value_or(no_value), table.text(columns[index]), !number};
      }
      visit(row);
    }
  }
}

}  // namespace abrupt::logs

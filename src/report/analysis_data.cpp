#include "report/analysis_data.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/figures.hpp"
#include "analysis/findings.hpp"
#include "io/json_files.hpp"
#include "run/built_in_parts.hpp"

namespace abrupt {
namespace {

constexpr size_t all_tables_bytes = 13'000'000;  // with plotly.js and the curves, under 20 MB
constexpr size_t plain_table_bytes = 200'000;

struct ShownTable {
  std::string name;
  Json figures = Json::array();
  std::string problem{};  ///< why its figures could not be read
  Table rows{};
  Table plain_rows{};  ///< the first rows as they are, if a program's own analysis declares no figure
  std::map<int64_t, size_t> bytes_by_step{};  ///< of the steps that are kept
  size_t all_steps = 0;
  size_t all_rows = 0;

  size_t bytes() const {
    size_t sum = 0;
    for (const auto& [step, bytes] : bytes_by_step) sum += bytes;
    return sum;
  }
};

void round_to_four_digits(Json& json) {
  if (json.is_structured()) {
    for (Json& child : json) round_to_four_digits(child);
  } else if (json.is_number_float()) {
    std::array<char, 32> text{};
    auto& value = json.get_ref<double&>();
    const auto written = std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::general, 4);
    std::from_chars(text.data(), written.ptr, value);
  }
}

/// A pattern with one character a weight, from `?` for 0 to `~` for the `largest`. The 64 levels are even in the square
/// root, as the figure's colours are. `unpackPattern` in `page/attention.js` is the inverse.
Json packed(const Json& pattern) {
  std::vector<double> weights;
  for (const Json& query : pattern) {
    for (const Json& weight : query) weights.push_back(weight.is_number() ? weight.get<double>() : 0);
  }
  const double largest = weights.empty() ? 0 : std::ranges::max(weights);
  std::string levels;
  for (const double weight : weights) {
    levels += static_cast<char>('?' + (weight > 0 ? std::lround(63 * std::sqrt(weight / largest)) : 0));
  }
  return {{"size", pattern.size()}, {"largest", largest}, {"levels", levels}};
}

void shrink_built_in_row(Json& row) {
  for (const char* list :
       {"interventions", "density", "traces", "losses", "example", "position", "drop_step", "clusters"}) {
    row.erase(list);
  }
  if (row.contains("pattern")) row["pattern"] = packed(row["pattern"]);
  round_to_four_digits(row);
}

/// A declared figure draws no list or object. Numbers stay exact, since it may select rows by them.
void shrink_own_row(Json& row) {
  for (Json& cell : row) {
    if (cell.is_structured()) cell.clear();
  }
}

/// A damaged file of figures costs the report only those figures.
void read_figures(const std::filesystem::path& folder, ShownTable& shown) {
  std::vector<Figure> figures;
  try {
    figures = analysis::stored_figures(folder, shown.name);
  } catch (const InputError& error) {
    shown.problem = error.what();
  }
  const auto built_in = built_in_parts().analyses.find(shown.name);
  if (figures.empty() && built_in != built_in_parts().analyses.end()) figures = built_in->second.figures;
  for (const Figure& figure : figures) shown.figures.push_back(analysis::to_json(figure));
}

ShownTable read_analysis(const std::filesystem::path& file) {
  ShownTable analysis{file.stem().string()};
  read_figures(file.parent_path(), analysis);
  const bool is_built_in = built_in_parts().analyses.contains(analysis.name);
  const auto shrink = is_built_in ? shrink_built_in_row : shrink_own_row;
  const bool is_plain = !is_built_in && analysis.figures.empty();
  size_t plain_bytes = 0;
  for_each_row(file, TornLine::ignore, [&](Json& row) {
    ++analysis.all_rows;
    if (is_plain) plain_bytes += to_text(row).size();
    if (is_plain && plain_bytes <= plain_table_bytes) analysis.plain_rows.push_back(row);
    if (!row.contains("step") || !row["step"].is_number_integer()) {
      if (is_plain) return;
      throw InputError("a row needs a whole number as its step");
    }
    if (analysis.name == "circuit" && row["in_circuit"] != true) return;
    shrink(row);
    analysis.bytes_by_step[row["step"].get<int64_t>()] += to_text(row).size();
    analysis.rows.push_back(std::move(row));
  });
  analysis.all_steps = analysis.bytes_by_step.size();
  return analysis;
}

/// Leaves out every other step, but for the first, the last and those on either side of the drop. Says whether any
/// went.
bool halve_steps(ShownTable& analysis, const std::optional<Drop>& drop) {
  auto& steps = analysis.bytes_by_step;
  if (steps.empty()) return false;
  std::set<int64_t> kept = {steps.begin()->first, steps.rbegin()->first};
  if (drop) {
    const auto past_start = steps.upper_bound(drop->start);
    const auto after = steps.lower_bound(drop->end);
    if (past_start != steps.begin()) kept.insert(std::prev(past_start)->first);
    if (after != steps.end()) kept.insert(after->first);
  }
  size_t index = 0;
  const auto goes = [&](const auto& step) { return !kept.contains(step.first) && index++ % 2 == 0; };
  if (std::erase_if(steps, goes) == 0) return false;
  std::erase_if(analysis.rows, [&](const Json& row) { return !steps.contains(row.at("step").get<int64_t>()); });
  return true;
}

}  // namespace

Json findings_data(const Run& run) {
  const auto stored = [&](const char* name) {
    try {
      return read_json(run.folder() / "analysis" / name);
    } catch (const InputError&) {
      return Json();
    }
  };
  return {{"findings", stored(analysis::findings_file)}, {"explanation", stored(analysis::explanation_file)}};
}

Json analysis_data(const Run& run) {
  if (!std::filesystem::is_directory(run.folder() / "analysis")) return Json::array();
  std::set<std::filesystem::path> files;  // the floors are drawn with the curves instead
  for (const auto& entry : std::filesystem::directory_iterator(run.folder() / "analysis")) {
    if (entry.path().extension() == ".jsonl" && entry.path().stem() != "floors") files.insert(entry.path());
  }
  std::vector<ShownTable> analyses;
  std::ranges::transform(files, std::back_inserter(analyses), read_analysis);

  // From the smallest up, each may take an equal share of what is left, so only the largest lose steps.
  std::ranges::stable_sort(analyses, {}, &ShownTable::bytes);
  const std::optional<Drop> drop = run.main_drop();
  size_t budget = all_tables_bytes;
  Json data = Json::array();
  for (ShownTable& analysis : analyses) {
    const size_t share = budget / (analyses.size() - data.size());
    while (analysis.bytes() > share && halve_steps(analysis, drop)) {
    }
    if (analysis.bytes() > share && !analysis.plain_rows.empty()) {  // too large for default figures
      analysis.rows.clear();
      analysis.bytes_by_step.clear();
    }
    budget -= std::min(budget, analysis.bytes());
    data.push_back({{"name", analysis.name},
                    {"figures", std::move(analysis.figures)},
                    {"problem", analysis.problem},
                    {"rows", std::move(analysis.rows)},
                    {"plain_rows", std::move(analysis.plain_rows)},
                    {"all_steps", analysis.all_steps},
                    {"all_rows", analysis.all_rows}});
  }
  return data;
}

}  // namespace abrupt

#include "abrupt/report/report.hpp"

#include <string>

#include "io/files.hpp"
#include "io/json_files.hpp"
#include "report/analysis_data.hpp"
#include "report/assets.hpp"
#include "report/log_data.hpp"
#include "report/page_data.hpp"
#include "report/private_paths.hpp"
#include "report/study_data.hpp"
#include "run/layout.hpp"
#include "run/outputs.hpp"
#include "run/summary.hpp"
#include "study/study_folder.hpp"

namespace abrupt {
namespace {

/// JSON without a `<`, so that no text in it can end its script element or open a comment there.
std::string to_inert_text(const Json& json) {
  std::string text;
  for (const char character : to_text(json)) {
    if (character == '<') {
      text += "\\u003c";
    } else {
      text += character;
    }
  }
  return text;
}

void write_page(Json data, const std::filesystem::path& file) {
  if (std::filesystem::is_directory(file)) throw InputError(file, " is a folder; name a file for the report");
  run_folder::protect(file);
  hide_paths(data);
  write_file(file, detail::concat(abrupt_report_head, "<style>\n", abrupt_report_style, "</style>\n<body>\n",
                                  "<script id=data type=application/json>", to_inert_text(data), "</script>\n",
                                  "<script>", abrupt_report_plotly, "</script>\n", "<script type=module>\n",
                                  abrupt_report_script, "</script>\n"));
}

/// A logged run's name begins with the path of its log from the folder that all of the logs share.
void shorten_log_names(Json& runs, const std::vector<std::filesystem::path>& paths) {
  std::set<std::filesystem::path> places;
  for (const auto& path : paths) places.insert((absolute(path) / "").lexically_normal().parent_path());
  for (Json& run : runs) {
    const std::string name = run.at("name").get<std::string>() + '/';
    for (size_t end = name.size() - 1; end > 0 && end != std::string::npos; end = name.rfind('/', end - 1)) {
      const auto is_named = [&](const auto& place) { return place.string().ends_with('/' + name.substr(0, end)); };
      const auto place = std::ranges::find_if(places, is_named);
      if (place == places.end()) continue;
      run["name"] = short_name(*place, places) + name.substr(end, name.size() - 1 - end);
      break;
    }
  }
}

}  // namespace

void write_report(const std::vector<Run>& runs, const std::filesystem::path& file) {
  if (runs.empty()) throw InputError("a report needs at least one run");
  Json data = {{"runs", page_data(runs)}};
  data["analyses"] = data["runs"].size() == 1 ? analysis_data(runs.front()) : Json::array();
  if (data["runs"].size() == 1) data.update(findings_data(runs.front()));
  write_page(std::move(data), file);
}

std::filesystem::path write_report(const Run& run) {
  mend_summary(run);
  auto file = run.folder() / "report.html";
  write_report({run}, file);
  return file;
}

void write_log_report(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& file,
                      const LogOptions& options, std::optional<Direction> direction, const Warn& warn) {
  protect_inputs(file, paths, "log");
  Json runs = log_data(logs::read_overviews(paths, options, warn), direction);
  shorten_log_names(runs, paths);
  write_page({{"runs", runs}, {"analyses", Json::array()}}, file);
}

void write_study_report(const std::vector<Study>& studies, const std::filesystem::path& file) {
  if (studies.empty()) throw InputError("a report needs at least one study");
  write_page({{"study", study_data(studies)}}, file);
}

std::filesystem::path write_study_report(const Study& study) {
  auto file = study.folder / "report.html";
  const study_folder::WriteLock lock(study.folder);
  write_study_report({study}, file);
  return file;
}

}  // namespace abrupt

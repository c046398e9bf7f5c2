#include "analysis/figures.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "abrupt/core/fields.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"

namespace abrupt::analysis {
namespace {

std::filesystem::path figures_file(const std::filesystem::path& folder, const std::string& name) {
  return folder / "figures" / (name + ".json");
}

/// Reads `given` into `figure`, and returns all of the figure as JSON.
Json read_figure(const Json& given, Figure& figure) {
  Fields fields(given);
  fields.choose("kind", figure.kind, {"lines", "bars", "heat_map", "scatter"});
  fields.read("title", figure.title);
  fields.read("caption", figure.caption);
  fields.read("x", figure.x);
  fields.read("y", figure.y);
  fields.read("series", figure.series);
  fields.read("style", figure.style);
  fields.read("color", figure.color);
  fields.read("menu", figure.menu);
  fields.read("where", figure.where);
  fields.read("log_x", figure.log_x);
  fields.read("log_y", figure.log_y);
  return fields.finish();
}

bool is_row_filter(const Json& where) {
  const auto is_value = [](const Json& value) { return value.is_primitive(); };
  const auto is_wanted = [&](const Json& wanted) {
    return is_value(wanted) || (wanted.is_array() && std::all_of(wanted.begin(), wanted.end(), is_value));
  };
  return where.is_null() || (where.is_object() && std::all_of(where.begin(), where.end(), is_wanted));
}

/// A member that the figure's kind has no use for is refused, not ignored.
void check_figure(const Figure& figure) {
  using enum Figure::Kind;
  const auto require = [](bool holds, const auto&... otherwise) {
    if (!holds) throw InputError(otherwise...);
  };
  require(!figure.title.empty(), "it needs a title");
  require(!figure.x.empty(), "x needs the name of a column");
  require(!figure.y.empty() && std::ranges::count(figure.y, "") == 0, "y needs the names of one or more columns");
  require(is_row_filter(figure.where), "where is ", to_text(figure.where),
          R"(, but must give columns their values, as {{"scope", "layer"}} does)");
  require(figure.style.empty() || figure.kind == lines, "only lines have a style; use series or menu");
  require(!figure.log_x || figure.kind == lines || figure.kind == scatter, "only lines and a scatter have log_x");
  if (figure.kind == heat_map) {
    require(!figure.color.empty(), "a heat map needs color, the column that its cells show");
    require(!figure.log_y, "a heat map has no log_y");
  }
  if (!figure.color.empty()) {
    require(figure.kind == heat_map || figure.kind == scatter, "only a heat map and a scatter have color; use series");
    require(figure.y.size() == 1 && figure.series.empty(), "with color it takes one column as y, and no series");
  }
}

void check_figures(const std::vector<Figure>& figures) {
  for (size_t index = 0; index < figures.size(); ++index) {
    naming(detail::concat("figure ", index + 1), [&] { check_figure(figures[index]); });
  }
}

}  // namespace

Json to_json(const Figure& figure) {
  Figure copy = figure;
  return read_figure(Json::object(), copy);
}

std::vector<Figure> parse_figures(const Json& list) {
  if (!list.is_array()) throw InputError("it must hold a list of figures");
  std::vector<Figure> figures;
  for (const Json& given : list) read_figure(given, figures.emplace_back());
  check_figures(figures);
  return figures;
}

void store_figures(const std::filesystem::path& folder, const std::string& name, const std::vector<Figure>& figures) {
  naming("the analysis " + name, [&] { check_figures(figures); });
  if (figures.empty()) {
    std::filesystem::remove(figures_file(folder, name));
    return;
  }
  Json list = Json::array();
  for (const Figure& figure : figures) list.push_back(to_json(figure));
  write_json(figures_file(folder, name), list);
}

std::vector<Figure> stored_figures(const std::filesystem::path& folder, const std::string& name) {
  const auto file = figures_file(folder, name);
  if (!std::filesystem::exists(file)) return {};
  const Json list = read_json(file);
  return naming(file, [&] { return parse_figures(list); });
}

}  // namespace abrupt::analysis

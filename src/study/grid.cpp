#include "study/grid.hpp"

#include <set>

#include "core/names.hpp"
#include "io/json_files.hpp"
#include "run/first_weights.hpp"
#include "run/layout.hpp"
#include "run/origin.hpp"
#include "run/record.hpp"

namespace abrupt {
namespace {

constexpr size_t most_bytes = 8 << 20;  // so that study.json can be read back

std::string key_of(const std::string& change) { return change.substr(0, change.find('=')); }

/// Adds `changes` to `flat` by dotted path. It goes into an object only where `base` has one to merge it with.
void flatten(const Json& changes, const Json& base, const std::string& prefix, Json& flat) {
  for (const auto& [key, value] : changes.items()) {
    if (value.is_object() && base.contains(key) && base[key].is_object()) {
      flatten(value, base[key], prefix + key + ".", flat);
    } else if (!flat.emplace(prefix + key, Json(value)).second) {
      throw InputError("the key ", prefix, key, " is given twice");
    }
  }
}

void check_grid(const Json& grid, const std::string& path) {
  constexpr const char* example = R"(, such as {"optimizer.learning_rate": [1e-3, 1e-2]})";
  if (!grid.is_object()) throw InputError(path, " must be an object", example);
  for (const auto& [key, values] : grid.items()) {
    if (!values.is_array() || values.empty()) {
      throw InputError(path, " must have a list of one value or more for ", key, example);
    }
  }
}

double points_of(const Json& grid) {
  double points = 1;
  for (const Json& values : grid) points *= static_cast<double>(values.size());
  return points;
}

void check_size(double cells, size_t seeds) {
  const double runs = cells * static_cast<double>(std::max<size_t>(seeds, 1));
  const auto count = [](double value) { return detail::concat(std::setprecision(15), value); };
  if (runs > most_runs) throw InputError("the sweep has ", count(runs), " runs, past the limit of ", most_runs);
  if (cells > most_cells) throw InputError("the sweep has ", count(cells), " cells, past the limit of ", most_cells);
}

template <class Item>
void require_distinct(std::vector<Item> items, const std::string& kind) {
  std::ranges::sort(items);
  if (const auto twice = std::ranges::adjacent_find(items); twice != items.end()) {
    throw InputError("the ", kind, " ", *twice, " is given twice");
  }
}

std::optional<ForkPoint> fork_point_of(const Sweep& sweep, const std::filesystem::path& study) {
  if (!sweep.base.contains("run")) return std::nullopt;
  std::string folder;
  std::optional<int64_t> step;
  Fields fields(sweep.base, "base");
  fields.read("run", folder);
  fields.read("step", step, at_least(0));
  fields.finish();
  if (!run_folder::holds_run(folder) && is_directory(study)) {
    for (const auto& entry : std::filesystem::directory_iterator(study)) {
      const std::optional<Parent> parent =
          run_folder::holds_run(entry.path()) ? read_record(entry.path()).parent : std::nullopt;
      if (parent && parent->is_at(folder, step))
        return ForkPoint{folder, Run(entry.path()).config(), parent->step, sweep.overrides};
    }
  }
  const Run parent(folder, sweep.registry);
  require_trained_here(parent);
  return ForkPoint{folder, parent.config(), step ? *step : parent.last_checkpoint(), sweep.overrides};
}

}  // namespace

Grid::Grid(const Sweep& sweep, const Warn& warn, const std::filesystem::path& study)
    : fork_point_(fork_point_of(sweep, study)), base_(fork_point_ ? fork_point_->config : sweep.base) {
  base_.set(sweep.overrides);
  check_grid(sweep.grid, "grid");
  if (!sweep.cases.is_object()) {
    throw InputError(R"(cases must be an object, such as {"wide": {"model.width": 128}, "deep": {"model.layers": 8}})");
  }
  std::vector<std::string> names;
  for (const auto& [name, given] : sweep.cases.items()) {
    if (name.empty() || !given.is_object())
      throw InputError("the case \"", name, "\" must have a name and be an object");
    Json changes = given;
    changes.erase("grid");
    if (given.contains("grid")) check_grid(given["grid"], "cases." + name + ".grid");
    flatten(changes, base_.json(), "", cases_[name] = Json::object());
    names.push_back(name);
  }
  if (names.empty()) cases_[names.emplace_back()] = Json::object();

  double cells = 0;
  for (const std::string& name : names) check_size(cells += points_of(grid_of(name, sweep)), sweep.seeds.size());
  require_distinct(sweep.seeds, "seed");

  const std::string seed = fork_point_ ? "data_seed" : "seed";
  std::set<std::string> varied;
  for (const std::string& name : names) {
    const Json grid = grid_of(name, sweep);
    for (const auto& entry : grid.items()) varied.insert(entry.key());
    for (const auto& entry : cases_.at(name).items()) varied.insert(entry.key());
    add_cells(name, grid, sweep.seeds);
  }
  if (varied.contains(seed)) throw InputError(seed, " cannot be in a grid or a case; list its values under seeds");
  if (!sweep.seeds.empty()) varied.insert(seed);
  for (const std::string& change : sweep.overrides) {
    if (warn && varied.contains(key_of(change))) warn(change + " does not hold where the sweep sets that key itself");
  }
  std::vector<std::string> cell_names(cells_.size());
  std::ranges::transform(cells_, cell_names.begin(), &Cell::name);
  require_distinct(cell_names, "cell");
}

/// The sweep's grid without the keys that the case sets, and with the case's own.
Json Grid::grid_of(const std::string& case_name, const Sweep& sweep) const {
  Json grid = sweep.grid;
  for (const auto& entry : cases_.at(case_name).items()) grid.erase(entry.key());
  if (!case_name.empty()) grid.update(sweep.cases[case_name].value("grid", Json::object()));
  return grid;
}

void Grid::add_cells(const std::string& case_name, const Json& grid, const std::vector<uint64_t>& seeds) {
  const auto points = static_cast<size_t>(points_of(grid));
  for (size_t point = 0; point < points; ++point) {
    Cell cell = {case_name, Json::object(), seeds};
    size_t stride = points;  // the last key changes fastest
    for (const auto& [key, values] : grid.items()) {
      stride /= values.size();
      cell.values[key] = values[point / stride % values.size()];
    }
    bytes_ += case_name.size() + to_text(cell.values).size();
    if (bytes_ > most_bytes) throw InputError("the cells' values are past the limit of ", most_bytes, " bytes");
    cells_.push_back(std::move(cell));
  }
}

Overrides Grid::changes(const Cell& cell) const {
  Json all = cases_.at(cell.case_name);
  all.update(cell.values);
  Overrides overrides;
  for (const auto& [key, value] : all.items()) overrides.push_back(key + "=" + to_text(value));
  // A whole object is set before any key inside it.
  std::ranges::stable_sort(overrides, {}, [](const auto& change) { return std::ranges::count(key_of(change), '.'); });
  return overrides;
}

}  // namespace abrupt

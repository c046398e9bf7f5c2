#include "experiment/overrides.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "io/json_files.hpp"

namespace abrupt {
namespace {

/// The value at a dotted path, made null if it was not there.
Json& place_of(Json& config, const std::string& path) {
  Json* place = &config;
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('.', start), path.size());
    if (!place->is_object() && !place->is_null()) {
      throw InputError("cannot set ", path, ": ", path.substr(0, start - 1), " is a ", place->type_name(),
                       " and has no keys; set the whole of it");
    }
    place = &(*place)[path.substr(start, end - start)];
    start = end + 1;
  }
  return *place;
}

}  // namespace

Fields with_overrides(Json config, const Overrides& overrides) {
  if (!config.is_object()) return Fields(config);  // which refuses it
  std::set<std::string> droppable, set_by_name;
  for (const std::string& change : overrides) {
    const std::string path = change.substr(0, change.find('='));
    if (path == change || ("." + path + ".").find("..") != std::string::npos || std::ranges::count(path, '.') > 32) {
      throw InputError("cannot set \"", change, "\": write path.to.key=VALUE");
    }
    const std::string text = change.substr(path.size() + 1);
    const Json value = Json::accept(text) ? parse_json(text) : Json(text);
    if (const Json old = std::exchange(place_of(config, path), value); path.ends_with(".type") && old != value) {
      const std::string object = path.substr(0, path.rfind('.'));
      for (const auto& entry : place_of(config, object).items()) droppable.insert(object + "." + entry.key());
    }
    set_by_name.insert(path);
  }
  for (const std::string& path : set_by_name) droppable.erase(path);
  return Fields(std::move(config), "", droppable);
}

}  // namespace abrupt

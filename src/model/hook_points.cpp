#include "model/hook_points.hpp"

#include "abrupt/core/error.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"

namespace abrupt {
namespace {

std::vector<std::string> matching(std::vector<std::string> names, const std::string& pattern) {
  std::erase_if(names, [&](const std::string& name) { return !fits(pattern, name); });
  return names;
}

}  // namespace

std::vector<std::string> matching_points(const Architecture& architecture, const std::string& pattern) {
  std::vector<std::string> points = architecture.hook_points();
  if (auto names = matching(points, pattern); !names.empty()) return names;
  const std::vector<std::string> detailed = architecture.detailed_hook_points();
  if (auto names = matching(detailed, pattern); !names.empty()) return names;

  points.insert(points.end(), detailed.begin(), detailed.end());
  if (points.empty()) throw InputError("no hook matches ", pattern, ": the model has no hook points");
  const std::string guess = did_you_mean(pattern, points);
  const std::vector<std::string> later = matching(points, "blocks.[1-9]*");
  std::erase_if(points, [](const std::string& name) { return fits("blocks.[1-9]*", name); });
  const std::string last_block = later.empty() ? "" : later.back().substr(0, later.back().find('.', 7));
  throw InputError("no hook matches ", pattern, guess.empty() ? ". There are " : guess + " There are ", listing(points),
                   later.empty() ? "" : ", and the same up to ", last_block);
}

std::vector<std::string> points_in_blocks(const Architecture& architecture, const std::string& name) {
  return matching(architecture.hook_points(), "blocks.*." + name);
}

}  // namespace abrupt

#include "analysis/models.hpp"
#include "core/names.hpp"

#include <algorithm>

namespace abrupt::analysis {

std::vector<std::string> pattern_points(const Model& model) {
  std::vector<std::string> points = model.architecture().hook_points();
  std::erase_if(points, [](const std::string& point) { return !fits("blocks.*.attn.hook_pattern", point); });
  return points;
}

void require_same_shape(const Model& model, const Model& other) {
  const auto same = [](const Parameter& left, const Parameter& right) {
    return left.name == right.name && left.value.sizes() == right.value.sizes();
  };
  if (!std::ranges::equal(model.parameters(), other.parameters(), same)) {
    throw InputError("models to compare must have the same parameters, of the same shapes");
  }
}

}  // namespace abrupt::analysis

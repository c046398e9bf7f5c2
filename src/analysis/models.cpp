#include "analysis/models.hpp"

#include <algorithm>

namespace abrupt::analysis {

bool have_same_shape(const Model& model, const Model& other) {
  const auto same = [](const Parameter& left, const Parameter& right) {
    return left.name == right.name && left.value.sizes() == right.value.sizes();
  };
  return std::ranges::equal(model.parameters(), other.parameters(), same);
}

void require_same_shape(const Model& model, const Model& other) {
  if (!have_same_shape(model, other)) {
    throw InputError("models to compare must have the same parameters, of the same shapes");
  }
}

}  // namespace abrupt::analysis

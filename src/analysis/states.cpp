#include "analysis/states.hpp"

#include <algorithm>

#include "abrupt/core/error.hpp"
#include "model/layout.hpp"

namespace abrupt::analysis {

std::string block_hook(int64_t layer, const std::string& name) { return block_prefix(layer) + name; }

std::vector<std::string> state_hooks(const Transformer& model) {
  auto names = model.hook_names("blocks.*.hook_resid_pre");
  names.push_back(block_hook(model.options().layers - 1, output_hook(model.options().block)));
  return names;
}

int64_t longest_sequence(const Transformer& model) {
  return model.options().positions.value_or(model.dimensions().positions);
}

void require_same_shape(const Transformer& model, const Transformer& other) {
  const auto same = [](const Parameter& left, const Parameter& right) {
    return left.name == right.name && left.value.sizes() == right.value.sizes();
  };
  if (!std::ranges::equal(model.parameters(), other.parameters(), same)) {
    throw InputError("models to compare must have the same parameters, of the same shapes");
  }
}

}  // namespace abrupt::analysis

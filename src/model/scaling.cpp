#include "model/scaling.hpp"

#include <cmath>

#include "core/key_error.hpp"

namespace abrupt {

void read_scaling(Fields& fields, const std::string& key, Scaling& scaling) {
  fields.nest(key, [&](Fields& inner) {
    inner.read("fan_in", scaling.fan_in, between(0, 2));
    inner.read("base_fan_in", scaling.base_fan_in, at_least(1));
    inner.read("depth", scaling.depth, between(0, 2));
    inner.nest("factors", [&](Fields& factors) {
      for (const auto& given : inner.peek("factors").items()) scaling.factors.emplace(given.key(), 1);
      for (auto& [selector, factor] : scaling.factors) factors.read(selector, factor, between(0, 1e6));
    });
  });
  if (!has_effect(scaling)) fields.settle(key, nullptr);
}

bool has_effect(const Scaling& scaling) {
  return scaling.fan_in != 0 || scaling.depth != 0 || !scaling.factors.empty();
}

void check_scaling(const Scaling& scaling, const std::string& path, const std::vector<PlannedParameter>& plan) {
  for (const auto& [selector, factor] : scaling.factors) {
    if (const std::optional<std::string> fault = selector_fault(selector, plan)) {
      throw KeyError(path + ".factors", path, ".factors has a factor, but ", *fault);
    }
  }
}

double factor_for(const Parameter& parameter, const Scaling& scaling, int64_t layers) {
  double factor = 1;
  if (parameter.role == Role::matrix) {
    const auto inputs = static_cast<double>(parameter.value.size(1));
    factor *= std::pow(static_cast<double>(scaling.base_fan_in) / inputs, scaling.fan_in);
  }
  if (parameter.layer && parameter.name.ends_with(".output.weight")) {
    factor /= std::pow(2 * static_cast<double>(layers), scaling.depth);
  }
  for (const auto& [selector, further] : scaling.factors) factor *= parameter.matches(selector) ? further : 1;
  return factor;
}

}  // namespace abrupt

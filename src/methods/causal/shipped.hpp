#pragma once

#include <string_view>

namespace abrupt::causal {

/// A folder of models/, as the library holds it.
struct ShippedModel {
  std::string_view type, config, weights;
};

ShippedModel shipped_order_model();
ShippedModel shipped_cond_fip();

/// configs/cpu/fip.json
std::string_view shipped_fit_config();

}  // namespace abrupt::causal

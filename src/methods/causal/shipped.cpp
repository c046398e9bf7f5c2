#include "methods/causal/shipped.hpp"

#include "core/embed.hpp"

ABRUPT_EMBED(abrupt_fit_config, ABRUPT_FILE(ABRUPT_ROOT "/configs/cpu/fip.json"));
ABRUPT_EMBED(abrupt_order_config, ABRUPT_FILE(ABRUPT_ROOT "/models/causal_order/config.json"));
ABRUPT_EMBED(abrupt_order_weights, ABRUPT_FILE(ABRUPT_ROOT "/models/causal_order/weights.safetensors"));
ABRUPT_EMBED(abrupt_cond_config, ABRUPT_FILE(ABRUPT_ROOT "/models/cond_fip/config.json"));
ABRUPT_EMBED(abrupt_cond_weights, ABRUPT_FILE(ABRUPT_ROOT "/models/cond_fip/weights.safetensors"));

extern "C" const char abrupt_fit_config[], abrupt_order_config[], abrupt_order_weights[], abrupt_order_weights_end[],
    abrupt_cond_config[], abrupt_cond_weights[], abrupt_cond_weights_end[];

namespace abrupt::causal {

ShippedModel shipped_order_model() {
  return {"order_model", abrupt_order_config, {abrupt_order_weights, abrupt_order_weights_end}};
}

ShippedModel shipped_cond_fip() {
  return {"cond_fip", abrupt_cond_config, {abrupt_cond_weights, abrupt_cond_weights_end}};
}

std::string_view shipped_fit_config() { return abrupt_fit_config; }

}  // namespace abrupt::causal

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>

#include "methods/causal/models/table_blocks.hpp"

namespace abrupt {
namespace causal {
namespace {

/// From a table to whether each variable has no children: two logits, of which that for "no" is 0.
class OrderModel : public Network {
 public:
  explicit OrderModel(Fields& fields) { blocks_.sizes.read(fields); }

  std::vector<PlannedParameter> parameters() const override {
    const int64_t width = blocks_.sizes.width;
    Layout layout;
    layout.add_linear("embed", width, 1, Component::token_embedding);
    blocks_.add_to(layout);
    layout.add_norm("final_norm", width);
    layout.add_norm("pool_norm", width);
    layout.add_linear("pool", width, width, Component::readout);
    layout.add_linear("readout", 1, width, Component::readout);
    return layout.parameters;
  }

  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override {
    const Pass pass = {weights, hook, compute};
    const at::Tensor cells = blocks_.without_graph(pass, pass.read_out("embed", inputs.features.unsqueeze(3)));
    const at::Tensor mapped = pass.linear("pool", pass.norm("pool_norm", pass.norm("final_norm", cells)));
    const at::Tensor pooled = hook("hook_pooled", std::get<0>(mapped.max(2)));
    return at::constant_pad_nd(pass.read_out("readout", pooled * pooled.square().sum(2, true).rsqrt()), {1, 0});
  }

  std::vector<std::string> hook_points() const override {
    std::vector<std::string> points = blocks_.hook_points();
    points.emplace_back("hook_pooled");
    return points;
  }

  std::vector<std::string> state_points() const override { return {"hook_pooled"}; }

 private:
  TableBlocks blocks_ = {"", {.width = 128, .layers = 4, .heads = 8, .head_width = 32, .mlp_width = 256}};
};

}  // namespace
}  // namespace causal

std::unique_ptr<Architecture> read_order_model(Fields& fields, const Dimensions& dimensions) {
  causal::require_task(fields, dimensions, dimensions.outputs == 2, "causal_order");
  return std::make_unique<causal::OrderModel>(fields);
}

}  // namespace abrupt

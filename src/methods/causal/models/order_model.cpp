#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "methods/causal/models/pair_statistics.hpp"
#include "methods/causal/models/table_blocks.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {
namespace causal {
namespace {

// Both models map a table to whether each variable has no children: two logits, of which that for "no" is 0.

/// Scetbon et al.'s, whose state has a vector for each cell.
class CellOrderModel : public Network {
 public:
  explicit CellOrderModel(Fields& fields) { blocks_.sizes.read(fields); }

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

/// Its state has a vector for each ordered pair of variables, which starts from the pair's statistics. A block updates
/// it from itself, from the reversed pair, and from all pairs of each of the two variables.
class PairOrderModel : public Network {
 public:
  explicit PairOrderModel(Fields& fields) {
    fields.read("width", width_, between(2, 1 << 16));
    fields.read("layers", layers_, between(1, 1024));
  }

  std::vector<PlannedParameter> parameters() const override {
    Layout layout;
    layout.add_linear("embed", width_, statistics_per_pair, Component::mlp);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      layout.layer = layer;
      layout.add_norm(block_prefix(layer) + "norm", width_);
      layout.add_linear(block_prefix(layer) + "pairs", width_, 2 * width_, Component::mlp);
      layout.add_linear(block_prefix(layer) + "variables", 2 * width_, 3 * width_, Component::mlp);
      layout.add_linear(block_prefix(layer) + "output", width_, width_, Component::mlp);
    }
    layout.layer.reset();
    layout.add_norm("final_norm", width_);
    layout.add_linear("pool", width_, 3 * width_, Component::readout);
    layout.add_linear("readout", 1, width_, Component::readout);
    return layout.parameters;
  }

  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override {
    const Pass pass = {weights, hook, compute};
    at::Tensor state = pass.linear("embed", pair_statistics(inputs.features));
    for (int64_t layer = 0; layer < layers_; ++layer) {
      const std::string prefix = block_prefix(layer);
      const at::Tensor pairs = pass.norm(prefix + "norm", state);
      const std::vector<at::Tensor> variables = pass.linear(prefix + "variables", by_variable(pairs)).chunk(2, 2);
      const at::Tensor hidden = pass.linear(prefix + "pairs", at::cat({pairs, pairs.transpose(1, 2)}, 3)) +
                                variables[0].unsqueeze(2) + variables[1].unsqueeze(1);
      state = hook(prefix + "hook_resid_post", state + pass.linear(prefix + "output", hidden.relu()));
    }
    const at::Tensor pooled = hook("hook_pooled", pass.linear("pool", by_variable(pass.norm("final_norm", state))));
    return at::constant_pad_nd(pass.read_out("readout", pooled.relu()), {1, 0});
  }

  std::vector<std::string> hook_points() const override {
    std::vector<std::string> points = in_blocks("", layers_, {"hook_resid_post"});
    points.emplace_back("hook_pooled");
    return points;
  }

  std::vector<std::string> state_points() const override { return {"hook_pooled"}; }

 private:
  /// The mean and the maximum over each variable's pairs, and its pair with itself.
  static at::Tensor by_variable(const at::Tensor& pairs) {
    return at::cat({pairs.mean(2), pairs.amax(2), pairs.diagonal(0, 1, 2).mT()}, 2);
  }

  int64_t width_ = 48, layers_ = 3;
};

enum class OrderInput { cells, pairs };

}  // namespace
}  // namespace causal

std::unique_ptr<Architecture> read_order_model(Fields& fields, const Dimensions& dimensions) {
  causal::require_task(fields, dimensions, dimensions.outputs == 2, "causal_order");
  auto input = causal::OrderInput::cells;
  fields.choose("input", input, {"cells", "pairs"});
  if (input == causal::OrderInput::pairs) return std::make_unique<causal::PairOrderModel>(fields);
  return std::make_unique<causal::CellOrderModel>(fields);
}

}  // namespace abrupt

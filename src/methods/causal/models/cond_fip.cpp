#include "methods/causal/models/cond_fip.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/silu.h>

#include <algorithm>

#include "methods/causal/regression.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {
namespace causal {
namespace {

/// What the refit regresses on: the last state, the parents and a constant, as fp64 [table, variable, row, feature].
at::Tensor refit_features(const at::Tensor& state, const at::Tensor& rows, const at::Tensor& parents) {
  const at::Tensor features = at::cat({state, rows.unsqueeze(2) * parents.unsqueeze(1)}, 3);
  return at::constant_pad_nd(features, {0, 1}, 1)
      .transpose(1, 2)
      .to(at::kDouble, false, false, at::MemoryFormat::Contiguous);
}

/// The Gram matrix of the features, and in a last column their products with the decoder's residuals. It adds up over
/// rows.
at::Tensor normal_equations(const Pass& pass, const at::Tensor& state, const at::Tensor& rows,
                            const at::Tensor& parents) {
  const at::Tensor features = refit_features(state, rows, parents);
  const at::Tensor residuals = (rows.unsqueeze(3) - pass.read_out("readout", state)).transpose(1, 2).to(at::kDouble);
  return at::cat({features.mT().matmul(features), features.mT().matmul(residuals)}, 3);
}

/// The condition sets the penalty on the state's features, so that a linear mechanism can be fitted as one.
at::Tensor ridge_weights(const Pass& pass, const CondFip::Condition& condition, const at::Tensor& equations) {
  constexpr double least_penalty = 1e-4, greatest_log_penalty = 12;
  const int64_t features = equations.size(2), width = condition.modulation.size(3);
  const at::Tensor penalty =
      pass.read_out("refit_penalty", condition.modulation).squeeze(1).clamp_max(greatest_log_penalty).exp();
  const at::Tensor penalties =
      at::constant_pad_nd(penalty.expand({-1, -1, width}), {0, features - width}) + least_penalty;
  return at::linalg_solve(equations.slice(3, 0, features) + penalties.diag_embed(), equations.slice(3, features));
}

at::Tensor predictions(const Pass& pass, const at::Tensor& state, const at::Tensor& rows, const at::Tensor& parents,
                       const at::Tensor& refit) {
  at::Tensor decoded = pass.read_out("readout", state).squeeze(3);
  if (!refit.defined()) return decoded;
  return decoded + refit_features(state, rows, parents).matmul(refit).squeeze(3).mT().type_as(decoded);
}

}  // namespace

CondFipEncoder::CondFipEncoder(Fields& fields) {
  blocks_.sizes.read(fields);
  fields.read("readout_width", readout_width_, between(1, 1 << 20));
}

std::vector<PlannedParameter> CondFipEncoder::parameters() const {
  Layout layout;
  layout.add_linear("encoder.embed", width(), 1, Component::token_embedding);
  blocks_.add_to(layout);
  layout.add_norm("encoder.final_norm", width());
  layout.add_linear("encoder.readout.0", readout_width_, width(), Component::readout);
  layout.add_linear("encoder.readout.1", readout_width_, readout_width_, Component::readout);
  layout.add_linear("encoder.readout.2", 1, readout_width_, Component::readout);
  return layout.parameters;
}

at::Tensor CondFipEncoder::embed(const Pass& pass, const at::Tensor& tables, const at::Tensor& parents) const {
  const at::Tensor cells = pass.read_out("encoder.embed", tables.unsqueeze(3));
  return pass.norm("encoder.final_norm", blocks_.with_graph(pass, cells, parents));
}

at::Tensor CondFipEncoder::denoise(const Pass& pass, const at::Tensor& embeddings) {
  const at::Tensor hidden = at::leaky_relu(pass.linear("encoder.readout.0", embeddings));
  return pass.read_out("encoder.readout.2", at::leaky_relu(pass.linear("encoder.readout.1", hidden))).squeeze(3);
}

at::Tensor CondFipEncoder::forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                                   const Compute& compute) const {
  const Pass pass = {weights, hook, compute};
  return denoise(pass, embed(pass, inputs.features, causes_in(inputs)));
}

CondFip::CondFip(Fields& fields, int64_t queries) : queries_(queries) {
  sizes_.read(fields);
  conditioner_.sizes = sizes_;
  conditioner_.sizes.layers = 2;
  fields.read("condition_layers", conditioner_.sizes.layers, between(0, 1024));
  fields.read("refit", refits_);
  fields.nest("encoder", [&](Fields& inner) { encoder_ = std::make_unique<CondFipEncoder>(inner); });
}

std::vector<PlannedParameter> CondFip::parameters() const {
  const int64_t width = sizes_.width;
  Layout layout = {{}, encoder_->parameters()};
  layout.add_linear("condition.input", width, encoder_->width(), Component::mlp);
  conditioner_.add_to(layout);
  layout.add_norm("condition.final_norm", width);
  layout.add_norm("condition.pool_norm", width);
  for (const std::string name : {"condition.directions", "condition.offsets", "condition.modulation"}) {
    layout.add_linear(name, width, width, Component::mlp, /*has_bias=*/false);
    layout.add_norm(name + "_norm", width);
  }
  for (int64_t layer = 0; layer < sizes_.layers; ++layer) {
    layout.layer = layer;
    layout.add_linear(block_prefix(layer) + "modulation", 6 * width, width, Component::mlp);
    add_pre_norm_layer(layout, block_prefix(layer), sizes_);
  }
  layout.layer.reset();
  layout.add_norm("final_norm", width);
  layout.add_linear("readout", 1, width, Component::readout);
  if (refits_) layout.add_linear("refit_penalty", 1, width, Component::readout);
  return layout.parameters;
}

CondFip::Condition CondFip::condition(const Pass& pass, const at::Tensor& embeddings, const at::Tensor& parents) const {
  const at::Tensor cells = conditioner_.with_graph(pass, pass.linear("condition.input", embeddings), parents);
  const at::Tensor most = std::get<0>(pass.norm("condition.final_norm", cells).max(2));
  const at::Tensor pooled = pass.hook("condition.hook_pooled", pass.norm("condition.pool_norm", most)).unsqueeze(1);
  const auto part = [&](const std::string& name) { return pass.norm(name + "_norm", pass.linear(name, pooled)); };
  return {part("condition.directions"), part("condition.offsets"), part("condition.modulation")};
}

at::Tensor CondFip::last_state(const Pass& pass, const Condition& condition, const at::Tensor& rows,
                               const at::Tensor& parents) const {
  const at::Tensor embedded = ops::embed_cells(rows, condition.directions, condition.offsets);
  at::Tensor state = condition.offsets;
  for (int64_t layer = 0; layer < sizes_.layers; ++layer) {
    const std::string prefix = block_prefix(layer);
    // A shift, a scale and a gate for attention, and the same for the MLP.
    const std::vector<at::Tensor> by = pass.linear(prefix + "modulation", at::silu(condition.modulation)).chunk(6, -1);
    const auto modulated = [&](const char* norm, const at::Tensor& input, size_t shift) {
      return by[shift].addcmul(pass.norm(prefix + norm, input), by[shift + 1] + 1);
    };
    const at::Tensor attended = ops::causal_attention(
        modulated("query_norm", state, 0), modulated("key_norm", embedded, 0), modulated("value_norm", embedded, 0),
        parents.unsqueeze(1), pass.attention(prefix, sizes_.heads), pass.compute.precision);
    state = state.addcmul(by[2], attended);
    state = state.addcmul(by[5], pass.mlp(prefix, modulated("mlp_norm", state, 3)));
    state = pass.hook(prefix + "hook_resid_post", state.transpose(1, 2)).transpose(1, 2);
  }
  return pass.norm("final_norm", state);
}

CondFip::Condition CondFip::refitted(const Pass& pass, Condition condition, const at::Tensor& rows,
                                     const at::Tensor& parents) const {
  at::Tensor equations;
  for (const at::Tensor& some : rows.split(rows_in_slice(rows.size(2)), 1)) {
    const at::Tensor terms = normal_equations(pass, last_state(pass, condition, some, parents), some, parents);
    equations = equations.defined() ? equations + terms : terms;
  }
  condition.refit = ridge_weights(pass, condition, equations);
  return condition;
}

at::Tensor CondFip::decode(const Pass& pass, const Condition& condition, const at::Tensor& rows,
                           const at::Tensor& parents) const {
  return predictions(pass, last_state(pass, condition, rows, parents), rows, parents, condition.refit);
}

at::Tensor CondFip::forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                            const Compute& compute) const {
  const Pass pass = {weights, hook, compute};
  const at::Tensor parents = causes_in(inputs), tables = inputs.features.slice(2, 0, -queries_);
  const Condition known = condition(pass, encoder_->embed(pass, tables, parents), parents);
  if (!refits_) return decode(pass, known, inputs.features.slice(2, -queries_).mT().contiguous(), parents).mT();

  // The table's rows and the queries go through the decoder together, so that each hook is called once.
  const at::Tensor rows = inputs.features.mT().contiguous(), state = last_state(pass, known, rows, parents);
  const at::Tensor equations =
      normal_equations(pass, state.slice(1, 0, -queries_), rows.slice(1, 0, -queries_), parents);
  return predictions(pass, state.slice(1, -queries_), rows.slice(1, -queries_), parents,
                     ridge_weights(pass, known, equations))
      .mT();
}

std::vector<std::string> CondFip::hook_points() const {
  std::vector<std::string> points = encoder_->hook_points();
  std::ranges::copy(conditioner_.hook_points(), std::back_inserter(points));
  points.emplace_back("condition.hook_pooled");
  std::ranges::copy(in_blocks("", sizes_.layers, {"hook_resid_post"}), std::back_inserter(points));
  return points;
}

}  // namespace causal

std::unique_ptr<Architecture> read_cond_fip_encoder(Fields& fields, const Dimensions& dimensions) {
  causal::require_task(fields, dimensions, dimensions.outputs == dimensions.features,
                       "causal_mechanisms, with task.queries 0");
  return std::make_unique<causal::CondFipEncoder>(fields);
}

std::unique_ptr<Architecture> read_cond_fip(Fields& fields, const Dimensions& dimensions) {
  causal::require_task(fields, dimensions, dimensions.outputs < dimensions.features,
                       "causal_mechanisms, with task.queries above 0");
  return std::make_unique<causal::CondFip>(fields, dimensions.outputs);
}

}  // namespace abrupt

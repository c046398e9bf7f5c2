#include <ATen/TensorOperators.h>
#include <ATen/ops/einsum.h>
#include <ATen/ops/ones_like.h>

#include "analysis/built_in.hpp"
#include "analysis/circuits/analyses.hpp"
#include "model/transformer/layout.hpp"
#include "model/transformer/transformer.hpp"

namespace abrupt::analysis {
namespace {

/// For each head, the matrix left × rightᵀ that acts on row vectors. Both factors are [head, width, head width].
struct Factored {
  at::Tensor left, right;

  /// The squared Frobenius norms, [head].
  at::Tensor squared_norms() const { return (left.mT().bmm(left) * right.mT().bmm(right)).sum({1, 2}); }
};

/// ‖A B‖ / (‖A‖ ‖B‖) in the Frobenius norm, [head of `earlier`, head of `later`].
at::Tensor composition_scores(const Factored& earlier, const Factored& later) {
  const at::Tensor inner = at::einsum("awd,bwe->abde", {earlier.right, later.left});
  const at::Tensor weighted = earlier.left.mT().bmm(earlier.left).unsqueeze(1).matmul(inner);
  const at::Tensor squares = (weighted * inner.matmul(later.right.mT().bmm(later.right))).sum({2, 3});
  return (squares / earlier.squared_norms().outer(later.squared_norms()).clamp_min(1e-300)).sqrt().cpu();
}

/// A block's heads, with the gain of the norm that they read folded in.
struct FoldedHeads {
  Factored query_key, value_output;
  /// The gains on a post-norm skip path, [width]: of the norm before the block, and of the norm before its MLP. Else 1.
  at::Tensor input_gain, middle_gain;
};

std::vector<FoldedHeads> folded_heads(const Model& model) {
  const BlockForm& form = model.options().block;
  const bool is_post = form.norm_place == NormPlace::post;
  Weights weights = model.weights();
  for (auto& [name, tensor] : weights) tensor = tensor.detach().to(at::kDouble);
  const auto centred = [&](const at::Tensor& factor) {
    return form.norm == NormKind::layer_norm ? factor - factor.mean(1, true) : factor;
  };
  std::vector<FoldedHeads> layers;
  at::Tensor gain = is_post ? weights.at("embed_norm.weight") : at::Tensor();
  for (int64_t layer = 0; layer < model.options().layers; ++layer) {
    const ops::BlockWeights block = block_weights(weights, block_prefix(layer));
    if (!is_post) gain = block.attention_norm.weight;
    const auto reader = [&](const ops::Affine& map, int64_t heads) {
      return centred((map.weight * gain).unflatten(0, {heads, -1}).mT().repeat_interleave(form.heads / heads, 0));
    };
    const int64_t key_heads = form.key_heads.value_or(form.heads);
    const at::Tensor writer = centred(block.attention_output.weight.unflatten(1, {form.heads, -1}).transpose(0, 1));
    layers.push_back({{reader(block.query, form.heads), reader(block.key, key_heads)},
                      {reader(block.value, key_heads), writer},
                      is_post ? gain : at::ones_like(gain),
                      is_post && block.has_mlp() ? block.attention_norm.weight : at::ones_like(gain)});
    gain = block.has_mlp() ? block.mlp_norm.weight : block.attention_norm.weight;
  }
  return layers;
}

}  // namespace

Table composition(const Model& model) {
  if (const std::string reason = why_no_edges(model.bare()); !reason.empty())
    throw InputError("composition does not fit the model: ", reason);
  const std::vector<FoldedHeads> layers = folded_heads(model);
  const int64_t heads = model.options().block.heads;
  const double chance = 1 / std::sqrt(model.options().width);
  Table table;
  for (int64_t earlier = 0; earlier < std::ssize(layers); ++earlier) {
    Factored written = layers[earlier].value_output;
    for (int64_t later = earlier + 1; later < std::ssize(layers); ++later) {
      const FoldedHeads& passed = layers[later - 1];
      if (later > earlier + 1) written.right = written.right * passed.input_gain.unsqueeze(1);
      written.right = written.right * passed.middle_gain.unsqueeze(1);
      const Factored& query_key = layers[later].query_key;
      const std::array<std::pair<const char*, Factored>, 3> inputs = {
          {{"q", query_key}, {"k", {query_key.right, query_key.left}}, {"v", layers[later].value_output}}};
      for (const auto& [input, read] : inputs) {
        const at::Tensor scores = composition_scores(written, read);
        for (int64_t pair = 0; pair < heads * heads; ++pair) {
          table.push_back({{"writer", head_writer(earlier, pair / heads)},
                           {"reader", head_writer(later, pair % heads) + "." + input},
                           {"input", input},
                           {"score", scores.accessor<double, 2>()[pair / heads][pair % heads]},
                           {"chance", chance}});
        }
      }
    }
  }
  return table;
}

Analysis composition_analysis() {
  const auto why_not_applicable = [](const Subject& subject) -> std::string {
    const std::string reason = why_no_edges(subject.final_model.bare());
    return reason.empty() && subject.final_model.options().layers < 2 ? "it needs two layers or more" : reason;
  };
  const auto operations = [](const Subject& subject) {  // mostly the cost of writing a row for each pair of heads
    const ModelSizes sizes = subject.final_model.architecture().model_sizes();
    return std::pow(sizes.layers * sizes.heads, 2) * 1e7;
  };
  return {.prepare = [](const Subject&) { return with(composition); },
          .why_not_applicable = why_not_applicable,
          .figures = {{.kind = Figure::Kind::heat_map,
                       .title = "Composition of heads",
                       .caption = "How much of what a head writes a later head's query, key or value can read, from "
                                  "the weights alone. Chance is about 1 / √width.",
                       .x = "reader",
                       .y = {"writer"},
                       .color = "score",
                       .menu = "input"}},
          .operations = operations};
}

}  // namespace abrupt::analysis

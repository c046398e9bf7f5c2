#pragma once

#include <ATen/TensorOperators.h>

#include <vector>

#include "ops/block.hpp"
#include "ops/tuned_fixture.hpp"
#include "support/tensors.hpp"

/// Random blocks, and their comparison with the definition in fp64.
namespace abrupt::test::blocks {

using Tensors = std::vector<at::Tensor>;

struct Shape {
  int64_t batch, positions, heads, head_width, mlp_width;
  std::optional<int64_t> width{};  ///< of all heads together if empty
};

/// A block to compute. `tensors` are the input, then the weight and bias of each member of BlockWeights that the form
/// has.
struct Case {
  BlockForm form;
  Tensors tensors;
  at::Tensor output_gradient;
  AttentionEdit edit{};
};

constexpr size_t key_bias = 4;
constexpr size_t value_bias = 6;
inline Compute reference() { return {.kernels = Kernels::reference}; }

inline Case random_case(Draws& draws, const Shape& shape, BlockForm form = {}, bool biases = true) {
  form.heads = shape.heads;
  const int64_t query_width = shape.heads * shape.head_width, width = shape.width.value_or(query_width);
  if (shape.width) form.head_width = shape.head_width;
  Tensors tensors = {draws.normal({shape.batch, shape.positions, width})};
  const auto add_map = [&](int64_t outputs, int64_t inputs) {
    tensors.push_back(draws.normal({outputs, inputs}) / std::sqrt(inputs));
    tensors.push_back(biases ? 0.3 * draws.normal({outputs}) : at::Tensor());
  };
  const auto add_norm = [&](int64_t size) {
    tensors.push_back(1 + 0.2 * draws.normal({size}));
    tensors.push_back(biases && form.norm == NormKind::layer_norm ? 0.3 * draws.normal({size}) : at::Tensor());
  };
  const int64_t key_width = form.key_heads.value_or(shape.heads) * shape.head_width;
  for (const int64_t outputs : {query_width, key_width, key_width}) add_map(outputs, width);
  add_map(width, query_width);
  add_norm(width);
  add_map(shape.mlp_width, width);
  add_map(width, shape.mlp_width);
  add_norm(width);
  if (form.gated_mlp) add_map(shape.mlp_width, width);
  for (const int64_t all_heads : {query_width, key_width}) {
    if (form.query_key_norm == QueryKeyNorm::none) break;
    add_norm(form.query_key_norm == QueryKeyNorm::each_head ? shape.head_width : all_heads);
  }
  return {form, tensors, draws.normal(tensors[0].sizes())};
}

inline BlockForm random_form(Draws& draws) {
  return {.norm = static_cast<NormKind>(draws.between(0, 1)),
          .norm_place = static_cast<NormPlace>(draws.between(0, 1)),
          .norm_epsilon = draws.between(0, 1) == 0 ? 1e-12 : 1e-2,
          .activation = static_cast<Activation>(draws.between(0, 2)),
          .causal = draws.between(0, 1) == 1};
}

inline BlockForm llama_form(int64_t key_heads) {
  return {.norm = NormKind::rms_norm,
          .norm_place = NormPlace::pre,
          .norm_epsilon = 1e-6,
          .activation = Activation::silu,
          .causal = true,
          .key_heads = key_heads,
          .gated_mlp = true,
          .position_encoding = PositionEncoding::rotary};
}

/// Any form, with any of LLaMA's parts. Its heads must be a multiple of `key_heads` in number, and of an even width.
inline BlockForm random_form(Draws& draws, int64_t key_heads) {
  BlockForm form = random_form(draws);
  form.activation = static_cast<Activation>(draws.between(0, 3));
  form.key_heads = key_heads;
  form.gated_mlp = draws.between(0, 2) > 0;
  form.position_encoding = draws.between(0, 2) > 0 ? PositionEncoding::rotary : PositionEncoding::learned;
  form.rotary_base = static_cast<double>(draws.between(2, 10000));
  return form;
}

inline at::Tensor run_block(const BlockForm& form, const Tensors& t, const Compute& compute = {},
                            const AttentionEdit& edit = {}) {
  ops::BlockWeights weights = {{t[1], t[2]},  {t[3], t[4]},   {t[5], t[6]},   {t[7], t[8]},
                               {t[9], t[10]}, {t[11], t[12]}, {t[13], t[14]}, {t[15], t[16]}};
  if (form.gated_mlp) weights.mlp_gate = {t[17], t[18]};
  if (const size_t end = t.size(); form.query_key_norm != QueryKeyNorm::none) {
    weights.query_norm = {t[end - 4], t[end - 3]};
    weights.key_norm = {t[end - 2], t[end - 1]};
  }
  return ops::block({.input = t[0], .weights = weights, .form = form, .compute = compute, .edit = edit});
}

inline Tensors leaves(const Tensors& tensors, at::ScalarType type = at::kFloat, c10::Device device = c10::kCPU) {
  Tensors copies;
  for (const auto& tensor : tensors) {
    copies.push_back(tensor.defined() ? tensor.to(device, type).clone().requires_grad_() : tensor);
  }
  return copies;
}

/// The gradient of each tensor, and then the output.
inline Tensors results(const Case& block, const Tensors& tensors, const Compute& compute = {}) {
  const auto output = run_block(block.form, tensors, compute, block.edit);
  output.backward(block.output_gradient.to(output.options()));
  Tensors all;
  for (const auto& tensor : tensors) all.push_back(tensor.defined() ? tensor.grad() : tensor);
  all.push_back(output.detach());
  return all;
}

inline void expect_matches_definition(const Case& block, const Compute& compute = {}) {
  const auto actual = results(block, leaves(block.tensors, at::kFloat, compute.device), compute);
  const auto expected = results(block, leaves(block.tensors, at::kDouble), reference());
  const int64_t rows = block.tensors[0].size(0) * block.tensors[0].size(1);
  // In 16 bits, a dozen roundings lie on the way there and back.
  const double tolerance = compute.precision == Precision::bf16 ? bf16_tolerance(12)
                           : compute.precision == Precision::int16
                               ? int16_tolerance(12)
                               : fp32_tolerance(rows + block.tensors[0].size(2) + block.tensors[11].size(0), 4);
  for (size_t index = 0; index < actual.size(); ++index) {
    if (!expected[index].defined()) continue;
    // Unless it is rotated, the keys' bias shifts all of a query's scores alike. Its gradient is zero, so it borrows a
    // scale.
    const bool shifts_keys =
        block.form.query_key_norm == QueryKeyNorm::none ? index == key_bias : index + 1 == block.tensors.size();
    const bool vanishes = shifts_keys && block.form.position_encoding == PositionEncoding::learned;
    const auto offset = vanishes ? expected[value_bias].abs().max().item<double>() : 0;
    EXPECT_TRUE(near(actual[index].to(at::kDouble) + offset, expected[index] + offset, tolerance))
        << "result " << index;
  }
}

}  // namespace abrupt::test::blocks

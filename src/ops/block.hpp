#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <string_view>

#include "abrupt/core/compute.hpp"
#include "abrupt/ops/attention_edit.hpp"
#include "abrupt/ops/block_form.hpp"

namespace abrupt::ops {

/// The weights of a linear map ([outputs, inputs]) or of a norm ([width]). Without biases, `bias` is undefined.
struct Affine {
  at::Tensor weight;
  at::Tensor bias;
};

struct BlockWeights {
  Affine query, key, value, attention_output, attention_norm;
  Affine mlp_input, mlp_output, mlp_norm;  ///< undefined in an attention-only block
  Affine mlp_gate{};                       ///< if the form has a gated MLP
  Affine query_norm{}, key_norm{};         ///< if it has those

  bool has_mlp() const { return mlp_input.weight.defined(); }
};

/// Sees each named activation, and returns the one to go on with. May be empty.
using Tap = std::function<at::Tensor(std::string_view hook, const at::Tensor& activation)>;

at::Tensor product(const at::Tensor& left, const at::Tensor& right, Precision precision);
at::Tensor linear(const at::Tensor& input, const Affine& weights, Precision precision);
/// How many entries of a head its rotary positions turn.
int64_t turned_width(int64_t head_width, const BlockForm& form);
/// The cosines and the sines of rotary positions, [2, position, turned width / 2], in fp32.
at::Tensor rotary_turns(int64_t positions, int64_t head_width, const BlockForm& form, c10::Device device);
/// Turns entries i and i + turned width / 2 of each of `heads` [batch, position, head, head width], in at least fp32.
at::Tensor rotate(const at::Tensor& heads, const at::Tensor& turns);
/// Keys or values [batch, position, key head, head width], each head repeated for the query heads that share it.
at::Tensor for_each_query_head(const at::Tensor& heads, const BlockForm& form);
/// Attention's scores [..., query, key], with −∞ for the future and for what lies before the window, if the form is
/// causal.
at::Tensor visible_scores(const at::Tensor& scores, const BlockForm& form);

at::Tensor activate(const at::Tensor& input, Activation activation);
/// The same with the fastest code that `kernels` allows.
at::Tensor activate(const at::Tensor& input, Activation activation, Kernels kernels);

/// `tap` sees NAME.hook_scale, the divisor, and NAME.hook_normalized, which the weight and the bias then act on.
at::Tensor normalize(const at::Tensor& input, const Affine& weights, const BlockForm& form, const Tap& tap = {},
                     const std::string& name = "");

/// A transformer block. Input and output are [batch, position, width].
struct BlockCall {
  const at::Tensor& input;
  const BlockWeights& weights;
  const BlockForm& form;
  Compute compute{};
  at::Tensor mask{};        ///< bool [batch, 1, query, key], all that a query may see; if undefined the form decides
  Tap tap{};                ///< sees every hook that lies strictly between input and output, but for the norms'
  bool taps_norms = false;  ///< whether it sees those too
  bool taps_heads = false;  ///< whether it sees each head's own inputs and result, which are as wide as the block
  AttentionEdit edit{};
};

at::Tensor block(const BlockCall& call);

/// Keeps only the input for the backward pass, which computes the block again.
at::Tensor recomputed_block(const BlockCall& call);

/// The definition.
at::Tensor plain_block(const BlockCall& call);

/// Applies one of a block's linear maps. `name` is such as "attn.query".
using LinearMap = std::function<at::Tensor(const char* name, const at::Tensor& input, const Affine& weights)>;

/// The definition, with `map` in the place of `linear`.
at::Tensor block_with_maps(const BlockCall& call, const LinearMap& map);

// Two steps of the definition, for code that joins them otherwise. Neither reads the call's input.

/// From queries, keys and values to each head's output. All are [batch, position, head, head width].
at::Tensor head_outputs(const BlockCall& call, at::Tensor query, at::Tensor key, at::Tensor value);
/// The MLP, without its norm.
at::Tensor mlp_output(const BlockCall& call, const at::Tensor& input);

/// What runs a block of this form that has no mask and no tap: "reference", "fused", or what the tuned code is made of:
/// an instruction set, or on a GPU "libtorch".
std::string block_kernels(const BlockForm& form, const Compute& compute);

}  // namespace abrupt::ops

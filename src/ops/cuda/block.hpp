#pragma once

#include "ops/block.hpp"

/// A block in few launches and few passes over memory. Its products are LibTorch's. What lies between two of them is
/// one operation. With `Kernels::fused` that runs as a kernel of ours where one fits, and else as LibTorch's
/// operations.
namespace abrupt::ops::cuda {

/// `ops::block`, with one product for query, key and value, and no fp32 between two bf16 products.
at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, const Compute& compute);

/// What computes attention. Our kernel needs a whole head in shared memory. Otherwise a GPU runs LibTorch's fused
/// attention, but for very short sequences. A CPU runs the definition, since LibTorch's fused attention there loses a
/// NaN among the scores.
enum class Attention { kernel, definition, libtorch };

Attention choose_attention(const BlockForm& form, int64_t width, int64_t positions, const Compute& compute);

/// From queries, keys and values side by side, [batch, position, 3 × width], to the heads' mixed values.
at::Tensor attend(const at::Tensor& input, const BlockForm& form, Kernels kernels);

/// `ops::rotate` on the first `turned_heads` of `heads` [batch, position, head, head width], in their own type.
at::Tensor rotate_first(const at::Tensor& heads, int64_t turned_heads, const at::Tensor& turns, Kernels kernels);

/// activation(input + bias), in the type of `input`. If `gated`, only the first half of each row is activated, and the
/// result is its product with the second half.
at::Tensor add_and_activate(const at::Tensor& input, const at::Tensor& bias, Activation activation, bool gated,
                            Kernels kernels);

/// `ops::cross_entropy`, which keeps only the logits and one number a row for the backward pass.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets);

/// What is to join the residual stream: a product, and its bias. Either may be undefined.
struct Branch {
  at::Tensor product;
  at::Tensor bias;
};

struct Joined {
  at::Tensor stream;   ///< the sum, which a post-norm form has normalised
  at::Tensor operand;  ///< the normalised sum in `operand_type`, if there is one
};

Joined add_and_normalize(const at::Tensor& stream, const Branch& branch, const Affine& norm, const BlockForm& form,
                         std::optional<at::ScalarType> operand_type, Kernels kernels);

}  // namespace abrupt::ops::cuda

#pragma once

#include "ops/block.hpp"

/// A block in few launches and few passes over memory. Its products are LibTorch's. What lies between two of them is
/// one operation, which runs as a kernel of ours where that fits, and else, on any device, as its definition.
namespace abrupt::ops::cuda {

/// `ops::block`, with one product for query, key and value, and no fp32 between two bf16 products.
at::Tensor block(const at::Tensor& input, const BlockWeights& weights, const BlockForm& form, Precision precision);

/// What computes attention. The kernel needs a whole head in shared memory. The definition keeps the patterns for the
/// backward pass, which long sequences cannot afford. LibTorch's fused attention does not, but its gradients may not
/// repeat bit for bit.
enum class Attention { kernel, definition, libtorch };

Attention choose_attention(const BlockForm& form, int64_t width, int64_t positions, const Compute& compute);

/// From queries, keys and values side by side, [batch, position, 3 × width], to the heads' mixed values.
at::Tensor attend(const at::Tensor& input, const BlockForm& form);

/// activation(input + bias), in the type of `input`.
at::Tensor add_and_activate(const at::Tensor& input, const at::Tensor& bias, Activation activation);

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
                         std::optional<at::ScalarType> operand_type);

}  // namespace abrupt::ops::cuda

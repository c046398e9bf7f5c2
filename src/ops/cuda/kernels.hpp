#pragma once

#include <cstdint>
#include <vector>

#include "abrupt/ops/block_form.hpp"
#include "ops/adam_rates.hpp"

struct CUstream_st;

/// The CUDA kernels, which know only pointers. Matrices are contiguous, and a `void*` points to the type of the
/// products: bf16 or fp32. No kernel uses atomics, so all repeat bit for bit.
namespace abrupt::ops::cuda {

/// Whether this build has the kernels. Calls stand under `if constexpr`, so that any build compiles them.
#if defined(ABRUPT_CUDA) || defined(ABRUPT_EMULATED_CUDA)
constexpr bool built = true;
#else
constexpr bool built = false;
#endif

/// A thread moves this many neighbours at once, so widths and addresses must be multiples of it.
constexpr int pack_size = 4;
constexpr int widest_norm = 1024 * pack_size;

/// LibTorch's, on which the kernels run.
CUstream_st* current_stream();
/// Throws unless a `cudaError_t` says that all went well.
void check(int status);

struct Rows {
  int64_t count;
  int width;
  bool bf16;

  /// A backward kernel leaves this many partial sums over the rows, for its caller to add. The bound fills
  /// an H100 once, and is the same on any card so that sums round alike.
  int groups() const { return static_cast<int>(count < 640 ? count : 640); }
};

/// sum = residual + branch + branch_bias, and its norm. What is null is left out.
struct NormForward {
  const float* residual;
  const void* branch;
  const float *branch_bias, *weight, *bias;
  float* sum;
  float* moments;  ///< [rows, 2]: the mean, and the reciprocal of the deviation
  float* normalized;
  void* operand;  ///< `normalized` again, in the type of the products
};

/// The first three gradients are given, of which any may be null.
struct NormBackward {
  const float *sum_gradient, *normalized_gradient;
  const void* operand_gradient;
  const float *sum, *moments, *weight;
  float* residual_gradient;
  void* branch_gradient;
  float* partial_sums;  ///< [groups, 3, width]: for `branch_bias`, `weight` and `bias`
};

void norm_forward(Rows rows, const BlockForm& form, const NormForward& data);
void norm_backward(Rows rows, const BlockForm& form, const NormBackward& data);

/// output = activation(input + bias), where `bias` may be null. If `gated`, the rows of the input and the bias are
/// twice as wide as `rows`, and their second half multiplies the activated first half.
struct Activated {
  Rows rows;
  Activation activation;
  bool gated;
  const void* input;
  const float* bias;
};

void activation_forward(const Activated& call, void* output);
/// `partial_sums` are [groups, the input's width], for the bias.
void activation_backward(const Activated& call, const void* output_gradient, void* input_gradient, float* partial_sums);

/// Of an array [sequence, position, head, head width], whose `rows` are single heads.
struct Rotation {
  Rows rows;
  int positions, heads, turned_heads, pairs;
  bool backwards;
};

/// `turns` are those of `ops::rotary_turns`.
void rotate_heads(const Rotation& rotation, const float* turns, const void* input, void* output);

struct Logits {
  Rows rows;
  const float* values;
  const int64_t* targets;
  float* log_sums;  ///< log Σ exp of each row, which the forward pass writes
};

void cross_entropy_forward(const Logits& logits, float* losses);
void cross_entropy_backward(const Logits& logits, const float* loss_gradients, float* gradient);

struct Heads {
  int64_t sequences;
  int positions, count, width;
  bool causal, bf16;
};

/// Whether a head's whole sequence fits the current device's shared memory.
bool attention_fits(const Heads& heads);
/// From queries, keys and values [sequence, position, 3, head, width] to [sequence, position, head, width].
void attention_forward(const Heads& heads, const void* input, void* output);
void attention_backward(const Heads& heads, const void* input, const void* output_gradient, void* input_gradient);

void adam(const std::vector<AdamArrays>& parameters, const AdamRates& rates);

/// `ops::rows_to_unit_rms`, at any width.
void to_unit_rms(int64_t rows, int width, const float* input, float* output);

}  // namespace abrupt::ops::cuda

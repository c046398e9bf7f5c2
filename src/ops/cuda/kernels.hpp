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

/// output = activation(input + bias). `bias` may be null.
void activation_forward(Rows rows, Activation activation, const void* input, const float* bias, void* output);
/// `partial_sums` are [groups, width], for the bias.
void activation_backward(Rows rows, Activation activation, const void* input, const float* bias,
                         const void* output_gradient, void* input_gradient, float* partial_sums);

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

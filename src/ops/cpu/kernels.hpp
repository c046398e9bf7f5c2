#pragma once

#include <cstdint>

#include "abrupt/core/precision.hpp"
#include "abrupt/ops/block_form.hpp"
#include "ops/adam_rates.hpp"

// The innermost loops, over raw pointers and on one thread. simd/ writes them once, and the build compiles them for
// each instruction set. Functions in this header are always inlined, so that the linker cannot hand the AVX-512 copy
// of one to code that runs on another processor.

namespace abrupt::ops::cpu {

constexpr int64_t cache_line = 16;  // floats
/// A product is computed in tiles of this many rows by a panel of columns.
constexpr int64_t tile_rows = 6;
/// AMX multiplies blocks of this many rows, terms and columns. An operand's block takes `block_size` floats in bf16.
constexpr int64_t block_side = 32, block_size = block_side * block_side / 2;

/// A view of floats: entry (i, j) is `data[i * stride + j * step]`. Only a product's operands may have a step but 1.
struct Matrix {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  int64_t step = 1;

  [[gnu::always_inline]] float* row(int64_t index) const { return data + index * stride; }
  [[gnu::always_inline]] Matrix transposed() const { return {data, columns, rows, step, stride}; }
  /// Part of an absent matrix is absent too.
  [[gnu::always_inline]] Matrix row_range(int64_t first, int64_t count) const {
    return {data != nullptr ? row(first) : nullptr, count, columns, stride, step};
  }
  [[gnu::always_inline]] Matrix column_range(int64_t first, int64_t count) const {
    return transposed().row_range(first, count).transposed();
  }
};

/// A product's right operand, in panels of w = `panel_width` columns: entry (i, j) is
/// `data[j / w * panel_stride + i * stride + j % w]`. A row-major matrix is one whose `panel_stride` is w.
struct Panels {
  const float* data = nullptr;
  int64_t stride = 0;
  int64_t panel_stride = 0;
};

/// Memory that will soon be needed, which a product fetches into the cache a line at a time while it computes. It is
/// either the listed lines, or else a stream, which may run past any array.
struct Lookahead {
  const float* const* line = nullptr;  ///< one for every four terms that a tile sums
  const float* const* lines_end = nullptr;
  uintptr_t address = 0;
  int64_t step = 0;  ///< of the stream: bytes, for every two terms, or four in bf16
};

/// output = left × right + bias + addend. The last two may be absent, and the addend may be the output.
struct Product {
  Matrix output;
  Matrix left;
  Panels right;
  const float* bias = nullptr;
  Matrix addend = {};
  Lookahead* lookahead = nullptr;
  Precision precision = Precision::fp32;  ///< in bf16 and int16, a float of `left` or `right` holds two terms
  /// In int16, what one unit stands for in each row of `left`, and in each column of `right`.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
};

/// An operand in bf16, as AMX reads it. Its `outer` axis is a left operand's rows and a right one's columns. Each block
/// holds two tiles of 16 × 16 pairs of terms, one for each half of its outer axis, with zeros after the last term.
struct AmxTiles {
  float* data = nullptr;
  int64_t stride = 0;         ///< from block to block along the outer axis
  int64_t step = block_size;  ///< and along the terms. A product's operands have no other

  /// From the block that holds this entry on.
  [[gnu::always_inline]] AmxTiles from(int64_t outer, int64_t term) const {
    return {data != nullptr ? data + outer / block_side * stride + term / block_side * step : nullptr, stride, step};
  }
};

/// A `Product` on AMX, of at most one block's rows.
struct StripProduct {
  Matrix output;
  AmxTiles left, right;
  int64_t terms = 0;
  const float* bias = nullptr;
  Matrix addend = {};
  Lookahead* lookahead = nullptr;
};

struct AmxKernels {
  /// Either takes a transposed view too.
  void (*round_left)(const Matrix& left, const AmxTiles& tiles);
  void (*round_right)(const Matrix& right, const AmxTiles& tiles);
  void (*widen_right)(const AmxTiles& tiles, float factor, const Matrix& right);
  void (*multiply)(const StripProduct& product);
};

struct Norm {
  bool centred = true;  ///< LayerNorm, or else RMSNorm
  float epsilon = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;  ///< may be absent
};

[[gnu::always_inline]] inline Norm norm_of(const BlockForm& form, const float* weight, const float* bias) {
  return {form.norm == NormKind::layer_norm, static_cast<float>(form.norm_epsilon), weight, bias};
}

/// What a norm measured in one row.
struct RowScale {
  float mean;
  float inverse_deviation;
};

/// One head on one sequence, or the gradients of that. Each is [position, head width].
struct Head {
  Matrix query, key, value, mixed;
};

/// The rows of an `AttentionEdit` are padded to a multiple of the widest vector.
constexpr int64_t edit_padding = 16;

/// The keys that a query sees, and how its attention to them is edited.
struct Sight {
  bool causal = false;
  int64_t window = 0;  ///< the most that a causal one sees, or 0 for all
  /// One head's part of an `AttentionEdit`, as [key, padded query]. Each may be absent.
  Matrix offsets{}, own_share{}, given{};
};

/// What a gated MLP multiplies, or the gradients of that: activation(gate) × linear.
struct Gated {
  Matrix gate, linear;
};

/// Rotary positions. Each is [position, turned width / 2].
struct Turns {
  Matrix cosines, sines;
};

struct SumOfExponentials {
  float top;  ///< the largest value
  float sum;  ///< of exp(value − top)
};

struct KernelTable {
  const char* name;
  const char* name_without_amx;  ///< of the table that has the same code for every precision but bf16
  int64_t panel_width;

  /// Copies a matrix, or a transposed view, into contiguous panels with zeros after its last column.
  Panels (*pack)(const Matrix& source, float* panels);
  void (*multiply)(const Product& product);
  /// Round each two neighbouring columns, or rows, to bf16 and into one float. An odd one out is paired with zero.
  /// Null in a table that has no products in bf16.
  void (*pair_columns)(const Matrix& input, const Matrix& output);
  void (*pair_rows)(const Matrix& input, const Matrix& output);
  /// Scale each row, or each column, to int16, and write the scales. Of n terms, pair i holds terms i and i + ⌈n / 2⌉.
  void (*quantize_rows)(const Matrix& input, const Matrix& pairs, float* scales);
  void (*quantize_columns)(const Matrix& input, const Matrix& pairs, float* scales);
  const AmxKernels* amx = nullptr;  ///< null on a processor without AMX
  void (*copy_transposed)(const Matrix& input, const Matrix& output);
  void (*add)(int64_t count, const float* terms, float* sums);
  /// Adds the rows of `input` to `sums`.
  void (*add_rows)(const Matrix& input, float* sums);

  void (*activate)(Activation activation, const Matrix& input, const Matrix& output);
  /// Writes the output again, and takes `gradient` from that of the output to that of the input.
  void (*activate_backward)(Activation activation, const Matrix& input, const Matrix& output, const Matrix& gradient);
  void (*activate_gated)(Activation activation, const Gated& input, const Matrix& output);
  /// Writes the output again. Its gradient comes in `gradient.gate`.
  void (*activate_gated_backward)(Activation activation, const Gated& input, const Matrix& output,
                                  const Gated& gradient);

  void (*normalize)(const Norm& norm, const Matrix& input, const Matrix& output, RowScale* scales);
  /// input_gradient = what `gradient` contributes + addend, which may be absent.
  void (*normalize_backward)(const Norm& norm, const Matrix& input, const RowScale* scales, const Matrix& gradient,
                             const Matrix& addend, const Matrix& input_gradient);
  void (*add_norm_weight_gradient)(const Matrix& input, const RowScale* scales, const Matrix& gradient, float* sums);

  /// The floats in one head's attention pattern: 0 if the backward pass computes it again.
  int64_t (*pattern_size)(int64_t positions, bool causal);
  /// Both take (2 × positions + head width) × panel_width floats of scratch.
  void (*attend)(const Head& head, const Sight& sight, float* pattern, float* scratch);
  /// A head that is `sharing` the keys and values of an earlier one adds to their gradients.
  void (*attend_backward)(const Head& head, const Sight& sight, bool sharing, float* pattern, const Head& gradient,
                          float* scratch);
  /// Turns one head [position, head width] in place: forward if `direction` is 1, and back if it is −1.
  void (*rotate)(const Turns& turns, float direction, const Matrix& head);

  SumOfExponentials (*sum_exponentials)(int64_t count, const float* values);
  /// output = factor × exp(values − top)
  void (*exponentiate)(int64_t count, const float* values, float top, float factor, float* output);

  void (*scale)(const Matrix& input, float factor, const Matrix& output);
  void (*to_unit_rms)(const Matrix& input, const Matrix& output);  ///< of each row
  /// Of each column, in place. The squares must be in range, and `scratch` takes a row.
  void (*columns_to_unit_rms)(const Matrix& matrix, float* scratch);
  float (*sum_squares)(int64_t count, const float* values);
  void (*adam)(const AdamRates& rates, int64_t count, float* weight, const float* gradient, float* mean,
               float* mean_square);
};

extern const KernelTable amx_kernels, avx512_kernels, avx2_kernels, portable_kernels;

}  // namespace abrupt::ops::cpu

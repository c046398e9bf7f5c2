#pragma once

#include <array>

#include "ops/cpu/amx_product.hpp"
#include "ops/cpu/product.hpp"

// A block's forward and backward pass on a chunk: a few whole sequences, as the rows of a matrix.

namespace abrupt::ops::cpu {

/// The parts of a block that have weights, with the linear maps first.
enum Part {
  query,
  key,
  value,
  attention_output,
  mlp_input,
  mlp_output,
  mlp_gate,
  attention_norm,
  mlp_norm,
  query_norm,
  key_norm
};
constexpr int map_count = 7;
constexpr int part_count = 11;

/// The weights of one part, or their gradients: [outputs, inputs] for a map, one row for a norm. Either may be absent.
struct PartData {
  Matrix weight;
  float* bias = nullptr;
};
using BlockData = std::array<PartData, part_count>;

/// One tensor of an `AttentionEdit`. A stride of 0 gives all sequences, or all heads, the same matrix.
struct EditData {
  Matrix first;  ///< of the first head of the first sequence
  int64_t sequence_stride = 0, head_stride = 0;

  Matrix of(int64_t sequence, int64_t head) const {
    Matrix own = first;
    own.data += sequence * sequence_stride + head * head_stride;
    return own;
  }
};

struct Block {
  BlockForm form;
  int64_t positions = 0;
  BlockData weights;
  Precision precision = Precision::fp32;  ///< of the maps' products. Attention's stay in fp32
  Turns turns;                            ///< absent unless the form is rotary
  /// The maps' weights as the pass in hand multiplies by them: transposed going forward. Those of a
  /// small block are rounded and packed.
  std::array<Operand, map_count> operands = {};
  EditData offsets{}, own_share{}, given{};

  int64_t width() const { return weights[query].weight.columns; }
  int64_t key_width() const { return weights[key].weight.rows; }
  int64_t query_width() const { return weights[query].weight.rows; }
  int64_t head_width() const { return query_width() / form.heads; }
  int64_t mlp_width() const { return weights[mlp_input].weight.rows; }
  /// How many of the parts are linear maps with weights.
  int maps() const { return mlp_width() == 0 ? mlp_input : form.gated_mlp ? map_count : mlp_gate; }
  bool on_amx() const;
};

/// What the forward pass leaves for the backward pass. The activation's output is cheaper to compute again.
struct Saved {
  Saved(Arena& arena, const Block& block, int64_t rows);

  /// A norm's output in a pre-norm block, and else its input.
  struct AtNorm {
    Matrix state;
    RowScale* scales;
  };

  std::array<AtNorm, 2> head_norms;  ///< of queries and keys, if the form has them. Each head has a run of scales
  Head heads;                        ///< side by side, and rotated
  float* patterns;
  AtNorm first_norm;
  Matrix middle;  ///< between attention and the MLP
  Gated hidden;   ///< the activation's input, and what multiplies its output if the MLP is gated
  std::array<AmxTiles, 2> rounded_hidden;  ///< on AMX, in place of `hidden`
  AtNorm second_norm;
};

/// What either pass needs only while it runs.
struct Scratch {
  Scratch(Arena& arena, const Block& block, int64_t rows, ThreadGroup threads, bool backward);

  Matrix attention;                                ///< a row for each member of the thread group
  float *left_pairs, *right_pairs, *weight_pairs;  ///< for the rounded operands of a product
  Matrix activated;
  Gated hidden_gradient;
  Matrix middle_gradient, norm_gradient;
  Head head_gradients;

  /// On AMX, in place of `activated` and `hidden_gradient`.
  struct Rounded {
    AmxOperand activated;  ///< a left operand going forward, and a right one going back
    std::array<AmxOperand, 2> gradients, transposed;
  } rounded;
};

/// What a chunk's products fetch while they compute.
struct Upcoming {
  Lookahead saved;
  /// Going backward, the next chunk's input and gradients: one each for the query, key and value maps.
  std::array<Lookahead, 3> rows = {};
};

struct Chunk {
  const Block& block;
  ThreadGroup threads;
  Saved saved;
  Scratch scratch;
  Upcoming* upcoming;  ///< only for a thread group of one
  bool is_first;       ///< of its worker. It writes the gradients of the maps' weights, and later ones add to them
  int64_t first_sequence = 0;  ///< its index in the batch

  Lookahead* saved_ahead() const { return upcoming != nullptr ? &upcoming->saved : nullptr; }
  Matrix so_far(const Matrix& sum) const { return is_first ? Matrix{} : sum; }
};

void forward(const Chunk& chunk, const Matrix& input, const Matrix& output);

/// Writes `input_gradient`, and sums into those of `sums` that are present.
void backward(const Chunk& chunk, const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
              const BlockData& sums);

}  // namespace abrupt::ops::cpu

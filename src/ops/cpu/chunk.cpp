#include "ops/cpu/chunk.hpp"

#include <algorithm>

#include "ops/cpu/bf16.hpp"
#include "ops/cpu/instruction_sets.hpp"

namespace abrupt::ops::cpu {
namespace {

Gated row_range(const Gated& hidden, int64_t first, int64_t count) {
  return {hidden.gate.row_range(first, count), hidden.linear.row_range(first, count)};
}

/// The steps that a block is made of, each with its backward pass, spread over the chunk's threads.
struct Steps : Chunk {
  const BlockData* sums = nullptr;
  const KernelTable& table = kernels();
  int64_t group = block.width() / block.key_width();  ///< the query heads that share keys and values

  Lookahead* saved_ahead() const { return upcoming != nullptr ? &upcoming->saved : nullptr; }

  void product(const Matrix& output, const Matrix& left, const Operand& right, const float* bias, const Matrix& addend,
               Lookahead* ahead) const {
    block.bf16 ? multiply_in_bf16(threads, scratch.pairs, output, left, right, bias, addend, ahead)
               : multiply(threads, output, left, right, bias, addend, ahead);
  }

  void map(Part part, const Matrix& input, const Matrix& output, const Matrix& addend = {}) const {
    product(output, input, block.operands[part], block.weights[part].bias, addend, saved_ahead());
  }

  void map_backward(Part part, const Matrix& gradient, const Matrix& input_gradient, const Matrix& addend = {}) const {
    Lookahead* ahead = upcoming != nullptr && part <= value ? &upcoming->rows[part] : saved_ahead();
    product(input_gradient, gradient, block.operands[part], nullptr, addend, ahead);
  }

  void add_bias_gradient(Part part, const Matrix& gradient) const {
    if ((*sums)[part].bias == nullptr) return;
    threads.split(gradient.columns, cache_line, [&](int64_t first, int64_t count) {
      table.add_rows(gradient.column_range(first, count), (*sums)[part].bias + first);
    });
  }

  void add_map_gradients(Part part, const Matrix& input, const Matrix& gradient) const {
    const Matrix& sum = (*sums)[part].weight;
    if (sum.data != nullptr) product(sum, gradient.transposed(), {input}, nullptr, sum, saved_ahead());
    add_bias_gradient(part, gradient);
  }

  Norm norm(Part part) const { return norm_of(block.form, block.weights[part].weight.data, block.weights[part].bias); }

  void normalize(Part part, const Matrix& input, const Matrix& output, RowScale* scales) const {
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      table.normalize(norm(part), input.row_range(first, count), output.row_range(first, count), scales + first);
    });
  }

  void normalize_backward(Part part, const Matrix& input, const RowScale* scales, const Matrix& gradient,
                          const Matrix& input_gradient, const Matrix& addend = {}) const {
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      table.normalize_backward(norm(part), input.row_range(first, count), scales + first,
                               gradient.row_range(first, count), addend.row_range(first, count),
                               input_gradient.row_range(first, count));
    });
    add_bias_gradient(part, gradient);
    if ((*sums)[part].weight.data == nullptr) return;
    threads.split(input.columns, cache_line, [&](int64_t first, int64_t count) {
      table.add_norm_weight_gradient(input.column_range(first, count), scales, gradient.column_range(first, count),
                                     (*sums)[part].weight.data + first);
    });
  }

  /// Head `index`, counting through the sequences, of all those in `heads`.
  Head head(const Head& heads, int64_t index) const {
    const int64_t width = block.head_width(), row = index / block.form.heads * block.positions;
    const auto part = [&](const Matrix& all, int64_t which) {
      return all.row_range(row, block.positions).column_range(which * width, width);
    };
    const int64_t own = index % block.form.heads, shared = own / group;
    return {part(heads.query, own), part(heads.key, shared), part(heads.value, shared), part(heads.mixed, own)};
  }

  void rotate(const Matrix& one_head, float direction) const {
    if (block.form.position_encoding == PositionEncoding::rotary) table.rotate(block.turns, direction, one_head);
  }

  /// Calls `body(index, pattern, scratch)` for each head of each sequence. One thread takes a whole group, in order.
  template <class Body>
  void each_head(const Body& body) const {
    const int64_t heads = saved.middle.rows / block.positions * block.form.heads;
    const int64_t pattern_size = table.pattern_size(block.positions, block.form.causal);
    threads.run([&](int64_t member) {
      const auto [first, count] = share(heads, threads.size, member, group);
      for (int64_t index = first; index < first + count; ++index) {
        body(index, saved.patterns + index * pattern_size, scratch.attention.row(member));
      }
    });
  }

  void attention(const Matrix& input, const Matrix& output, const Matrix& residual) const {
    map(query, input, saved.heads.query);
    map(key, input, saved.heads.key);
    map(value, input, saved.heads.value);
    each_head([&](int64_t index, float* pattern, float* memory) {
      const Head one = head(saved.heads, index);
      rotate(one.query, 1);
      if (index % group == 0) rotate(one.key, 1);
      table.attend(one, block.form.causal, pattern, memory);
    });
    map(attention_output, saved.heads.mixed, output, residual);
  }

  void attention_backward(const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
                          const Matrix& addend) const {
    const Head& gradients = scratch.head_gradients;
    add_map_gradients(attention_output, saved.heads.mixed, gradient);
    map_backward(attention_output, gradient, gradients.mixed);
    each_head([&](int64_t index, float* pattern, float* memory) {
      const Head one = head(gradients, index);
      table.attend_backward(head(saved.heads, index), block.form.causal, index % group > 0, pattern, one, memory);
      rotate(one.query, -1);
      if (index % group == group - 1) rotate(one.key, -1);
    });
    map_backward(query, gradients.query, input_gradient, addend);
    add_map_gradients(query, input, gradients.query);
    map_backward(key, gradients.key, input_gradient, input_gradient);
    add_map_gradients(key, input, gradients.key);
    map_backward(value, gradients.value, input_gradient, input_gradient);
    add_map_gradients(value, input, gradients.value);
  }

  void mlp(const Matrix& input, const Matrix& output, const Matrix& residual) const {
    const bool gated = block.form.gated_mlp;
    map(gated ? mlp_gate : mlp_input, input, saved.hidden.gate);
    if (gated) map(mlp_input, input, saved.hidden.linear);
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      const Gated hidden = row_range(saved.hidden, first, count);
      const Matrix activated = scratch.activated.row_range(first, count);
      gated ? table.activate_gated(block.form.activation, hidden, activated)
            : table.activate(block.form.activation, hidden.gate, activated);
    });
    map(mlp_output, scratch.activated, output, residual);
  }

  void mlp_backward(const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
                    const Matrix& addend) const {
    const bool gated = block.form.gated_mlp;
    const Gated& gradients = scratch.hidden_gradient;
    map_backward(mlp_output, gradient, gradients.gate);
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      const Gated hidden = row_range(saved.hidden, first, count), own = row_range(gradients, first, count);
      const Matrix activated = scratch.activated.row_range(first, count);
      gated ? table.activate_gated_backward(block.form.activation, hidden, activated, own)
            : table.activate_backward(block.form.activation, hidden.gate, activated, own.gate);
    });
    add_map_gradients(mlp_output, scratch.activated, gradient);
    add_map_gradients(gated ? mlp_gate : mlp_input, input, gradients.gate);
    map_backward(gated ? mlp_gate : mlp_input, gradients.gate, input_gradient, addend);
    if (!gated) return;
    add_map_gradients(mlp_input, input, gradients.linear);
    map_backward(mlp_input, gradients.linear, input_gradient, input_gradient);
  }

  /// Half a block: a branch, with its norm and its residual sum.
  template <auto Branch>
  void half(Part part, const Saved::AtNorm& at_norm, const Matrix& input, const Matrix& output) const {
    if (block.form.norm_place == NormPlace::pre) {
      normalize(part, input, at_norm.state, at_norm.scales);
      (this->*Branch)(at_norm.state, output, input);
    } else {
      (this->*Branch)(input, at_norm.state, input);
      normalize(part, at_norm.state, output, at_norm.scales);
    }
  }

  template <auto BranchBackward>
  void half_backward(Part part, const Saved::AtNorm& at_norm, const Matrix& input, const Matrix& gradient,
                     const Matrix& input_gradient) const {
    if (block.form.norm_place == NormPlace::pre) {
      (this->*BranchBackward)(at_norm.state, gradient, scratch.norm_gradient, {});
      normalize_backward(part, input, at_norm.scales, scratch.norm_gradient, input_gradient, gradient);
    } else {
      normalize_backward(part, at_norm.state, at_norm.scales, gradient, scratch.norm_gradient);
      (this->*BranchBackward)(input, scratch.norm_gradient, input_gradient, scratch.norm_gradient);
    }
  }
};

Head place_heads(Arena& arena, int64_t rows, const Block& block) {
  return {arena.matrix(rows, block.width()), arena.matrix(rows, block.key_width()),
          arena.matrix(rows, block.key_width()), arena.matrix(rows, block.width())};
}

Gated place_hidden(Arena& arena, int64_t rows, const Block& block) {
  return {arena.matrix(rows, block.mlp_width()),
          block.form.gated_mlp ? arena.matrix(rows, block.mlp_width()) : Matrix{}};
}

Saved::AtNorm place_norm(Arena& arena, int64_t rows, int64_t width) {
  return {arena.matrix(rows, width), reinterpret_cast<RowScale*>(arena.floats(2 * rows))};
}

/// Enough for the pairs of two activations, or of one and a map's weights.
int64_t pairs_size(const Block& block, int64_t rows) {
  const int64_t widest = std::max(block.width(), block.mlp_width()), activation = paired_size(rows, widest);
  return activation + std::max({activation, paired_size(widest, block.width()), paired_size(block.width(), widest)});
}

}  // namespace

Saved::Saved(Arena& arena, const Block& block, int64_t rows)
    : heads(place_heads(arena, rows, block)),
      patterns(arena.floats(rows / block.positions * block.form.heads *
                            kernels().pattern_size(block.positions, block.form.causal))),
      first_norm(place_norm(arena, rows, block.width())),
      middle(arena.matrix(rows, block.width())),
      hidden(place_hidden(arena, rows, block)),
      second_norm(place_norm(arena, rows, block.width())) {}

Scratch::Scratch(Arena& arena, const Block& block, int64_t rows, ThreadGroup threads, bool backward)
    : attention(arena.matrix(threads.size, (block.positions + block.head_width()) * kernels().panel_width)),
      pairs(arena.floats(block.bf16 ? pairs_size(block, rows) : 0)),
      activated(arena.matrix(rows, block.mlp_width())) {
  if (!backward) return;
  hidden_gradient = place_hidden(arena, rows, block);
  middle_gradient = arena.matrix(rows, block.width());
  norm_gradient = arena.matrix(rows, block.width());
  head_gradients = place_heads(arena, rows, block);
}

void forward(const Chunk& chunk, const Matrix& input, const Matrix& output) {
  const Steps steps = {chunk};
  steps.half<&Steps::attention>(attention_norm, chunk.saved.first_norm, input, chunk.saved.middle);
  steps.half<&Steps::mlp>(mlp_norm, chunk.saved.second_norm, chunk.saved.middle, output);
}

void backward(const Chunk& chunk, const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
              const BlockData& sums) {
  const Steps steps = {chunk, &sums};
  const Matrix& middle_gradient = chunk.scratch.middle_gradient;
  steps.half_backward<&Steps::mlp_backward>(mlp_norm, chunk.saved.second_norm, chunk.saved.middle, gradient,
                                            middle_gradient);
  steps.half_backward<&Steps::attention_backward>(attention_norm, chunk.saved.first_norm, input, middle_gradient,
                                                  input_gradient);
}

}  // namespace abrupt::ops::cpu

#include "ops/cpu/chunk.hpp"

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/rounded_mlp.hpp"
#include "ops/cpu/rounding.hpp"

namespace abrupt::ops::cpu {
namespace {

Gated row_range(const Gated& hidden, int64_t first, int64_t count) {
  return {hidden.gate.row_range(first, count), hidden.linear.row_range(first, count)};
}

/// The steps that a block is made of, each with its backward pass, spread over the chunk's threads.
struct Steps : Chunk {
  const BlockData* sums = nullptr;
  const KernelTable& table = kernels();
  int64_t group = block.query_width() / block.key_width();  ///< the query heads that share keys and values

  // Each of these three functions writes to one scratch buffer, so a second call overwrites the first result.
  Operand as_left(const Matrix& matrix) const {
    return rounded_left(threads, block.precision, matrix, scratch.left_pairs);
  }
  Operand as_right(const Matrix& matrix) const {
    return rounded_right(threads, block.precision, matrix, scratch.right_pairs);
  }
  Operand weights_of(Part part) const {
    const Operand& weights = block.operands[part];
    if (weights.precision == block.precision) return weights;
    return rounded_right(threads, block.precision, weights.matrix, scratch.weight_pairs);
  }

  void map(Part part, const Operand& input, const Matrix& output, const Matrix& addend = {}) const {
    multiply_rounded(threads, output, input, weights_of(part), block.weights[part].bias, addend, saved_ahead());
  }

  void map_backward(Part part, const Matrix& gradient, const Matrix& input_gradient, const Matrix& addend = {}) const {
    Lookahead* ahead = upcoming != nullptr && part <= value ? &upcoming->rows[part] : saved_ahead();
    multiply_rounded(threads, input_gradient, as_left(gradient), weights_of(part), nullptr, addend, ahead);
  }

  void add_bias_gradient(Part part, const Matrix& gradient) const {
    if ((*sums)[part].bias == nullptr) return;
    threads.split(gradient.columns, cache_line, [&](int64_t first, int64_t count) {
      table.add_rows(gradient.column_range(first, count), (*sums)[part].bias + first);
    });
  }

  void add_map_gradients(Part part, const Operand& input, const Matrix& gradient) const {
    const Matrix& sum = (*sums)[part].weight;
    if (sum.data != nullptr)
      multiply_rounded(threads, sum, as_left(gradient.transposed()), input, nullptr, so_far(sum), saved_ahead());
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
    add_bias_gradient(part, gradient);
    if (float* sum = (*sums)[part].weight.data; sum != nullptr) {
      threads.split(input.columns, cache_line, [&](int64_t first, int64_t count) {
        table.add_norm_weight_gradient(input.column_range(first, count), scales, gradient.column_range(first, count),
                                       sum + first);
      });
    }
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      table.normalize_backward(norm(part), input.row_range(first, count), scales + first,
                               gradient.row_range(first, count), addend.row_range(first, count),
                               input_gradient.row_range(first, count));
    });
  }

  /// Calls `body(part, inputs, scales, others)` for each norm on queries or keys: over one head, or over all.
  template <class Body>
  void each_head_norm(const Head& others, const Body& body) const {
    for (const Part part : {query_norm, key_norm}) {
      const auto& [state, scales] = saved.head_norms[part - query_norm];
      const int64_t width = block.weights[part].weight.columns;
      for (int64_t first = 0; first < state.columns; first += width) {
        body(part, state.column_range(first, width), scales + first / width * state.rows,
             (part == query_norm ? others.query : others.key).column_range(first, width));
      }
    }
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

  Sight sight(int64_t index) const {
    const int64_t sequence = first_sequence + index / block.form.heads, own = index % block.form.heads;
    return {block.form.causal, block.form.attention_window.value_or(0), block.offsets.of(sequence, own),
            block.own_share.of(sequence, own), block.given.of(sequence, own)};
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
    const bool normalizes = block.form.query_key_norm != QueryKeyNorm::none;
    const Operand rounded_input = as_left(input);
    map(query, rounded_input, normalizes ? saved.head_norms[0].state : saved.heads.query);
    map(key, rounded_input, normalizes ? saved.head_norms[1].state : saved.heads.key);
    map(value, rounded_input, saved.heads.value);
    each_head_norm(saved.heads, [&](Part part, const Matrix& state, RowScale* scales, const Matrix& normalized) {
      normalize(part, state, normalized, scales);
    });
    each_head([&](int64_t index, float* pattern, float* memory) {
      const Head one = head(saved.heads, index);
      rotate(one.query, 1);
      if (index % group == 0) rotate(one.key, 1);
      table.attend(one, sight(index), pattern, memory);
    });
    map(attention_output, as_left(saved.heads.mixed), output, residual);
  }

  void attention_backward(const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
                          const Matrix& addend) const {
    const Head& gradients = scratch.head_gradients;
    add_map_gradients(attention_output, as_right(saved.heads.mixed), gradient);
    map_backward(attention_output, gradient, gradients.mixed);
    each_head([&](int64_t index, float* pattern, float* memory) {
      const Head one = head(gradients, index);
      table.attend_backward(head(saved.heads, index), sight(index), index % group > 0, pattern, one, memory);
      rotate(one.query, -1);
      if (index % group == group - 1) rotate(one.key, -1);
    });
    each_head_norm(gradients, [&](Part part, const Matrix& state, const RowScale* scales, const Matrix& own) {
      normalize_backward(part, state, scales, own, own);
    });
    const Operand rounded_input = as_right(input);
    map_backward(query, gradients.query, input_gradient, addend);
    add_map_gradients(query, rounded_input, gradients.query);
    map_backward(key, gradients.key, input_gradient, input_gradient);
    add_map_gradients(key, rounded_input, gradients.key);
    map_backward(value, gradients.value, input_gradient, input_gradient);
    add_map_gradients(value, rounded_input, gradients.value);
  }

  void mlp(const Matrix& input, const Matrix& output, const Matrix& residual) const {
    if (block.on_amx()) return rounded_mlp(*this, input, output, residual);
    const bool gated = block.form.gated_mlp;
    const Operand rounded_input = as_left(input);
    map(gated ? mlp_gate : mlp_input, rounded_input, saved.hidden.gate);
    if (gated) map(mlp_input, rounded_input, saved.hidden.linear);
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      const Gated hidden = row_range(saved.hidden, first, count);
      const Matrix activated = scratch.activated.row_range(first, count);
      gated ? table.activate_gated(block.form.activation, hidden, activated)
            : table.activate(block.form.activation, hidden.gate, activated);
    });
    map(mlp_output, as_left(scratch.activated), output, residual);
  }

  void mlp_backward(const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
                    const Matrix& addend) const {
    if (block.on_amx()) {
      add_bias_gradient(mlp_output, gradient);
      return rounded_mlp_backward(*this, input, gradient, input_gradient, addend, *sums);
    }
    const bool gated = block.form.gated_mlp;
    const Gated& gradients = scratch.hidden_gradient;
    map_backward(mlp_output, gradient, gradients.gate);
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      const Gated hidden = row_range(saved.hidden, first, count), own = row_range(gradients, first, count);
      const Matrix activated = scratch.activated.row_range(first, count);
      gated ? table.activate_gated_backward(block.form.activation, hidden, activated, own)
            : table.activate_backward(block.form.activation, hidden.gate, activated, own.gate);
    });
    add_map_gradients(mlp_output, as_right(scratch.activated), gradient);
    const Operand rounded_input = as_right(input);
    add_map_gradients(gated ? mlp_gate : mlp_input, rounded_input, gradients.gate);
    map_backward(gated ? mlp_gate : mlp_input, gradients.gate, input_gradient, addend);
    if (!gated) return;
    add_map_gradients(mlp_input, rounded_input, gradients.linear);
    map_backward(mlp_input, gradients.linear, input_gradient, input_gradient);
  }

  /// Half a block: a branch, with its norm, added to `residual`.
  template <auto Branch>
  void half(Part part, const Saved::AtNorm& at_norm, const Matrix& input, const Matrix& residual,
            const Matrix& output) const {
    if (block.form.norm_place == NormPlace::pre) {
      normalize(part, input, at_norm.state, at_norm.scales);
      return (this->*Branch)(at_norm.state, output, residual);
    }
    const bool is_post = block.form.norm_place == NormPlace::post;
    (this->*Branch)(input, at_norm.state, is_post ? residual : Matrix{});
    normalize(part, at_norm.state, output, at_norm.scales);
    if (is_post) return;
    threads.split(input.rows, 1, [&](int64_t first, int64_t count) {
      for (int64_t row = first; row < first + count; ++row)
        table.add(input.columns, residual.row(row), output.row(row));
    });
  }

  /// `residual` is the gradient that passes the branch by. In a post-norm block none does.
  template <auto BranchBackward>
  void half_backward(Part part, const Saved::AtNorm& at_norm, const Matrix& input, const Matrix& gradient,
                     const Matrix& residual, const Matrix& input_gradient) const {
    if (block.form.norm_place == NormPlace::pre) {
      (this->*BranchBackward)(at_norm.state, gradient, scratch.norm_gradient, {});
      return normalize_backward(part, input, at_norm.scales, scratch.norm_gradient, input_gradient, residual);
    }
    normalize_backward(part, at_norm.state, at_norm.scales, gradient, scratch.norm_gradient);
    (this->*BranchBackward)(input, scratch.norm_gradient, input_gradient,
                            block.form.norm_place == NormPlace::post ? scratch.norm_gradient : residual);
  }
};

}  // namespace

void forward(const Chunk& chunk, const Matrix& input, const Matrix& output) {
  const Steps steps = {chunk};
  const Saved& saved = chunk.saved;
  const bool has_mlp = chunk.block.mlp_width() > 0;
  steps.half<&Steps::attention>(attention_norm, saved.first_norm, input, input, has_mlp ? saved.middle : output);
  if (!has_mlp) return;
  steps.half<&Steps::mlp>(mlp_norm, saved.second_norm, chunk.block.form.parallel_branches ? input : saved.middle,
                          saved.middle, output);
}

void backward(const Chunk& chunk, const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
              const BlockData& sums) {
  const Steps steps = {chunk, &sums};
  if (chunk.block.mlp_width() == 0) {
    return steps.half_backward<&Steps::attention_backward>(attention_norm, chunk.saved.first_norm, input, gradient,
                                                           gradient, input_gradient);
  }
  const bool parallel = chunk.block.form.parallel_branches;
  const Matrix& middle_gradient = chunk.scratch.middle_gradient;
  steps.half_backward<&Steps::mlp_backward>(mlp_norm, chunk.saved.second_norm, parallel ? input : chunk.saved.middle,
                                            gradient, gradient, middle_gradient);
  steps.half_backward<&Steps::attention_backward>(attention_norm, chunk.saved.first_norm, input,
                                                  parallel ? gradient : middle_gradient, middle_gradient,
                                                  input_gradient);
}

}  // namespace abrupt::ops::cpu

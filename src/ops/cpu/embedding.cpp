#include "ops/cpu/embedding.hpp"

#include <algorithm>
#include <vector>

#include "ops/cpu/buffer.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/thread_group.hpp"

namespace abrupt::ops::cpu {
namespace {

/// One thread's way through the forward pass, which is cheaper to repeat than to save.
struct Sequence {
  const Embedding& embedding;
  const EmbeddingData& weights;
  Norm norm = norm_of(embedding.form, weights.norm_weight, weights.norm_bias);
  int64_t width = weights.tokens.columns;
  Buffer memory = allocate(embedding.positions * width);
  Matrix sums = {memory.get(), embedding.positions, width, width};
  std::vector<RowScale> scales = std::vector<RowScale>(embedding.positions);

  void forward(const int64_t* tokens, const Matrix& output) {
    const Matrix& sum = norm.weight != nullptr ? sums : output;
    std::copy_n(weights.positions.data, sum.rows * width, sum.data);
    const KernelTable& table = kernels();
    for (int64_t row = 0; row < sum.rows; ++row) table.add(width, weights.tokens.row(tokens[row]), sum.row(row));
    if (norm.weight != nullptr) table.normalize(norm, sum, output, scales.data());
  }
};

/// Writes the gradient of the sums to `result`, and the norm's own.
void normalize_backward(ThreadGroup threads, const Embedding& embedding, const int64_t* tokens,
                        const EmbeddingData& weights, const Matrix& gradient, const Matrix& result,
                        const EmbeddingData& gradients) {
  const KernelTable& table = kernels();
  const int64_t positions = embedding.positions, width = gradient.columns;
  std::vector<float> zeros(threads.size * 2 * round_up(width, cache_line));
  const Matrix of_weight = {zeros.data(), threads.size, width, 2 * round_up(width, cache_line)};  // a row a member
  const Matrix of_bias = of_weight.column_range(width, width);
  threads.run([&](int64_t member) {
    Sequence sequence = {embedding, weights};
    const auto [first, count] = share(embedding.sequences, threads.size, member);
    for (int64_t row = first * positions; row < (first + count) * positions; row += positions) {
      const Matrix above = gradient.row_range(row, positions), below = result.row_range(row, positions);
      sequence.forward(tokens + row, below);
      table.normalize_backward(sequence.norm, sequence.sums, sequence.scales.data(), above, {}, below);
      table.add_norm_weight_gradient(sequence.sums, sequence.scales.data(), above, of_weight.row(member));
      table.add_rows(above, of_bias.row(member));
    }
  });
  for (const auto& [parts, total] :
       {std::pair(of_weight, gradients.norm_weight), std::pair(of_bias, gradients.norm_bias)}) {
    if (total == nullptr) continue;
    std::fill_n(total, width, 0.F);
    table.add_rows(parts, total);
  }
}

}  // namespace

void embed(const Embedding& embedding, const int64_t* tokens, const EmbeddingData& weights, const Matrix& output) {
  const int64_t positions = embedding.positions;
  ThreadGroup::for_entries(output.rows * output.columns)
      .split(embedding.sequences, 1, [&](int64_t first, int64_t count) {
        Sequence sequence = {embedding, weights};
        for (int64_t row = first * positions; row < (first + count) * positions; row += positions) {
          sequence.forward(tokens + row, output.row_range(row, positions));
        }
      });
}

void embed_backward(const Embedding& embedding, const int64_t* tokens, const EmbeddingData& weights,
                    const Matrix& gradient, const EmbeddingData& gradients) {
  const int64_t width = gradient.columns;
  const ThreadGroup threads = ThreadGroup::for_entries((gradient.rows + weights.tokens.rows) * width);
  Matrix rows = gradient;
  Buffer memory;
  if (weights.norm_weight != nullptr) {
    memory = allocate(gradient.rows * width);
    rows.data = memory.get();
    normalize_backward(threads, embedding, tokens, weights, gradient, rows, gradients);
  }

  // Each member owns some rows of each table, so every sum is taken in the order of the batch.
  threads.run([&](int64_t member) {
    const KernelTable& table = kernels();
    const auto own_rows = [&](const Matrix& sums) {
      const auto [first, count] = share(sums.rows, threads.size, member);
      std::fill_n(sums.row(first), count * width, 0.F);
      return [first = first, end = first + count](int64_t row) { return first <= row && row < end; };
    };
    const auto owns_token = own_rows(gradients.tokens), owns_position = own_rows(gradients.positions);
    for (int64_t row = 0; row < rows.rows; ++row) {
      const int64_t token = tokens[row], position = row % embedding.positions;
      if (owns_token(token) && token != embedding.fixed_token)
        table.add(width, rows.row(row), gradients.tokens.row(token));
      if (owns_position(position)) table.add(width, rows.row(row), gradients.positions.row(position));
    }
  });
}

}  // namespace abrupt::ops::cpu

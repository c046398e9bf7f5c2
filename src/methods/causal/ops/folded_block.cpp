#include "methods/causal/ops/folded_block.hpp"

#include <algorithm>
#include <string_view>

#include "methods/causal/simd/cells.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/product.hpp"

namespace abrupt::ops::cpu {
namespace {

/// Queries per chunk. A chunk goes through the whole block at once, so that its activations stay in the cache.
constexpr int64_t folded_chunk = 192;

/// The attention kernels for the instruction set in use.
const CellKernels& cell_kernels() {
#ifdef __x86_64__
  const std::string_view instruction_set = kernels().name_without_amx;
  if (instruction_set == "avx512") return avx512_kernels_for_cells;
  if (instruction_set == "avx2") return avx2_kernels_for_cells;
#endif
  return portable_kernels_for_cells;
}

int64_t queries_of(const FoldedBlock& block) { return block.cells.rows * block.cells.columns; }
int64_t chunks_of(const FoldedBlock& block) { return divide_up(queries_of(block), folded_chunk); }

/// The activations of one chunk.
struct FoldedChunk {
  FoldedChunk(Arena& arena, const FoldedBlock& block, int64_t queries)
      : keys(block.cells.columns),
        heads(block.weights.to_scores.weight.rows / (2 * keys)),
        allowed(arena.matrix(keys, queries)),
        cells(arena.matrix(keys, queries)),
        shares(arena.matrix(2 * keys * heads, queries)),
        is_full(arena.matrix(heads, queries)),
        attended(arena.matrix(queries, block.weights.mlp_input.weight.columns)),
        middle(arena.matrix(queries, attended.columns)),
        hidden(arena.matrix(queries, block.weights.mlp_input.weight.rows)),
        mapped(arena.matrix(queries, attended.columns)),
        first_scales(reinterpret_cast<RowScale*>(arena.floats(4 * queries))) {}

  Matrix of_head(const Matrix& matrix, int64_t index) const { return matrix.row_range(2 * keys * index, 2 * keys); }
  CellHead head(int64_t index) const { return {of_head(shares, index), allowed, cells, is_full.row(index)}; }
  RowScale* second_scales() const { return first_scales + attended.rows; }

  int64_t keys, heads;
  Matrix allowed, cells, shares, is_full;   ///< [key, query] twice, [head × 2 × key, query] and [head, query]
  Matrix attended, middle, hidden, mapped;  ///< the first norm's input and output, ReLU's output, the second's input
  RowScale* first_scales;
};

int64_t chunk_floats(const FoldedBlock& block) { return size_of<FoldedChunk>(block, folded_chunk); }

Norm folded_norm(const FoldedBlock& block, const FoldedPart& part) {
  return {true, block.norm_epsilon, part.weight.data, part.bias};
}

/// Calls `body(worker, chunk index, first query, query count, scratch memory for one chunk)`.
void each_folded_chunk(const FoldedBlock& block, int64_t workers, const auto& body) {
  ThreadGroup{workers}.run([&](int64_t worker) {
    const Buffer scratch = allocate(chunk_floats(block));
    const auto [first, count] = share(chunks_of(block), workers, worker);
    for (int64_t index = first; index < first + count; ++index) {
      const int64_t query = index * folded_chunk;
      body(worker, index, query, std::min(folded_chunk, queries_of(block) - query), scratch.get());
    }
  });
}

FoldedChunk chunk_in(float* memory, const FoldedBlock& block, int64_t queries) {
  Arena arena(memory);
  return {arena, block, queries};
}

void spread_cells(const FoldedBlock& block, int64_t first, const FoldedChunk& chunk) {
  for (int64_t query = 0; query < chunk.cells.columns; ++query) {
    const bool* mask = block.mask + (first + query) * chunk.keys;
    const float* row = block.cells.row((first + query) / chunk.keys);
    for (int64_t key = 0; key < chunk.keys; ++key) {
      chunk.allowed.row(key)[query] = static_cast<float>(mask[key]);
      chunk.cells.row(key)[query] = static_cast<float>(mask[key]) * row[key];
    }
  }
}

void chunk_forward(const FoldedBlock& block, const FoldedChunk& chunk, const Matrix& input, const Matrix& output) {
  const auto& [to_scores, to_output, attention_norm, mlp_input, mlp_output, mlp_norm] = block.weights;
  multiply({}, chunk.shares, {to_scores.weight}, {input.transposed()});
  for (int64_t head = 0; head < chunk.heads; ++head)
    cell_kernels().attend(chunk.head(head), to_scores.bias + 2 * chunk.keys * head);
  multiply({}, chunk.attended, {chunk.shares.transposed()}, {to_output.weight}, to_output.bias, input);
  kernels().normalize(folded_norm(block, attention_norm), chunk.attended, chunk.middle, chunk.first_scales);
  multiply({}, chunk.hidden, {chunk.middle}, {mlp_input.weight.transposed()}, mlp_input.bias);
  kernels().activate(Activation::relu, chunk.hidden, chunk.hidden);
  multiply({}, chunk.mapped, {chunk.hidden}, {mlp_output.weight.transposed()}, mlp_output.bias, chunk.middle);
  kernels().normalize(folded_norm(block, mlp_norm), chunk.mapped, output, chunk.second_scales());
}

/// `gradients` receives the gradient of each of the chunk's activations. Weight gradients are added to `sums`.
void chunk_backward(const FoldedBlock& block, const FoldedChunk& chunk, const FoldedChunk& gradients,
                    const Matrix& input, const Matrix& gradient, const Matrix& input_gradient,
                    const FoldedWeights& sums) {
  const FoldedWeights& weights = block.weights;
  const auto through_norm = [&](FoldedPart FoldedWeights::* part, const Matrix& read, const RowScale* scales,
                                const Matrix& after, const Matrix& before) {
    kernels().add_norm_weight_gradient(read, scales, after, (sums.*part).weight.data);
    kernels().add_rows(after, (sums.*part).bias);
    kernels().normalize_backward(folded_norm(block, weights.*part), read, scales, after, {}, before);
  };
  const auto through_map = [&](FoldedPart FoldedWeights::* part, const Matrix& read, const Matrix& after,
                               const Matrix& before, const Matrix& addend) {
    multiply({}, (sums.*part).weight, {after.transposed()}, {read}, nullptr, (sums.*part).weight);
    kernels().add_rows(after, (sums.*part).bias);
    multiply({}, before, {after}, {(weights.*part).weight}, nullptr, addend);
  };
  through_norm(&FoldedWeights::mlp_norm, chunk.mapped, chunk.second_scales(), gradient, gradients.mapped);
  through_map(&FoldedWeights::mlp_output, chunk.hidden, gradients.mapped, gradients.hidden, {});
  kernels().activate_backward(Activation::relu, chunk.hidden, chunk.hidden, gradients.hidden);
  through_map(&FoldedWeights::mlp_input, chunk.middle, gradients.hidden, gradients.middle, gradients.mapped);
  through_norm(&FoldedWeights::attention_norm, chunk.attended, chunk.first_scales, gradients.middle,
               gradients.attended);

  multiply({}, sums.to_output.weight, {chunk.shares}, {gradients.attended}, nullptr, sums.to_output.weight);
  kernels().add_rows(gradients.attended, sums.to_output.bias);
  multiply({}, gradients.shares, {weights.to_output.weight}, {gradients.attended.transposed()});
  for (int64_t head = 0; head < chunk.heads; ++head)
    cell_kernels().attend_backward(chunk.head(head), chunk.of_head(gradients.shares, head),
                                   sums.to_scores.bias + 2 * chunk.keys * head);
  multiply({}, sums.to_scores.weight, {gradients.shares}, {input}, nullptr, sums.to_scores.weight);
  multiply({}, input_gradient, {gradients.shares.transposed()}, {weights.to_scores.weight}, nullptr,
           gradients.attended);
}

}  // namespace

int64_t folded_workers(const FoldedBlock& block) {
  const Matrix& scores = block.weights.to_scores.weight;
  return std::min(chunks_of(block), ThreadGroup::for_work(4 * queries_of(block) * scores.rows * scores.columns).size);
}

int64_t folded_saved_size(const FoldedBlock& block) { return chunks_of(block) * chunk_floats(block); }

void folded_forward(const FoldedBlock& block, const Matrix& input, const Matrix& output, float* saved) {
  each_folded_chunk(block, folded_workers(block),
                    [&](int64_t, int64_t index, int64_t first, int64_t count, float* scratch) {
                      const FoldedChunk chunk =
                          chunk_in(saved != nullptr ? saved + index * chunk_floats(block) : scratch, block, count);
                      spread_cells(block, first, chunk);
                      chunk_forward(block, chunk, input.row_range(first, count), output.row_range(first, count));
                    });
}

void folded_backward(const FoldedBlock& block, const Matrix& input, float* saved, const Matrix& gradient,
                     const Matrix& input_gradient, std::span<const FoldedWeights> sums) {
  each_folded_chunk(
      block, std::ssize(sums), [&](int64_t worker, int64_t index, int64_t first, int64_t count, float* scratch) {
        chunk_backward(block, chunk_in(saved + index * chunk_floats(block), block, count),
                       chunk_in(scratch, block, count), input.row_range(first, count), gradient.row_range(first, count),
                       input_gradient.row_range(first, count), sums[worker]);
      });
}

}  // namespace abrupt::ops::cpu

#include "ops/cpu/batch.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/rounding.hpp"

namespace abrupt::ops::cpu {
namespace {

/// A block with more weights than this is not packed ahead, and threads keep no copies of its gradients.
constexpr int64_t small_block_floats = 1 << 20;
/// For all such copies together.
constexpr int64_t gradient_budget_floats = 16 << 20;
constexpr int64_t worker_chunk_rows = 96, amx_chunk_rows = 128;
constexpr int64_t shared_chunk_rows = 2048;

int64_t weight_count(const Block& block) {
  return block.width() *
         (2 * block.query_width() + 2 * block.key_width() + (block.form.gated_mlp ? 3 : 2) * block.mlp_width());
}

/// Sets the block's operands, and returns the memory that holds them.
Buffer prepare_operands(Block& block, const Plan& plan, bool transposed) {
  const int maps = block.maps();
  int64_t size = 0;
  std::array<int64_t, map_count> offsets = {};
  for (int part = 0; part < maps; ++part) {
    const Matrix& weight = block.weights[part].weight;
    block.operands[part] = {transposed ? weight.transposed() : weight};
    offsets[part] = size;
    size += packed_size(block.operands[part].matrix);
  }
  if (weight_count(block) > small_block_floats) return nullptr;
  Buffer memory = allocate(size);
  ThreadGroup{std::max(plan.workers.size, plan.threads.size)}.split(maps, 1, [&](int64_t first, int64_t count) {
    for (int64_t part = first; part < first + count; ++part) {
      block.operands[part] = packed_right(block.precision, block.operands[part].matrix, memory.get() + offsets[part]);
    }
  });
  return memory;
}

int64_t longest_chunk(const Block& block, const Plan& plan, int64_t sequences) {
  return divide_up(sequences, plan.chunks) * block.positions;
}

/// A stream over `floats` from `start` on, or back if negative, that lasts as long as so many multiply-adds.
Lookahead stream(const Block& block, const float* start, int64_t floats, int64_t operations) {
  const int64_t fetches =
      divide_up(operations, (block.precision == Precision::bf16 ? 4 : 2) * tile_rows * kernels().panel_width);
  const int64_t step = std::min(4 * cache_line, divide_up(4 * std::abs(floats), fetches));
  return {.address = reinterpret_cast<uintptr_t>(start), .step = floats < 0 ? -step : step};
}

/// Chunks and their parts are saved in the order of their making, so either pass walks straight through that memory.
/// This stream keeps a little ahead of it, during the chunk that has these `rows` and is saved in `floats`.
Lookahead saved_stream(const Block& block, int64_t rows, const float* saved, int64_t floats, bool backward) {
  if (!backward) return stream(block, saved + floats * 2 / 5, floats, rows * weight_count(block));
  const int64_t busy = block.width() * (block.query_width() + 2 * block.key_width());  // fetching the next chunk's rows
  return stream(block, saved + floats * 3 / 4, -floats, rows * (2 * weight_count(block) - busy));
}

/// Calls `body(worker, chunk, first row, rows)` for each chunk.
template <class Body>
void each_chunk(const Block& block, const Plan& plan, int64_t sequences, float* saved, bool backward,
                const Body& body) {
  const int64_t longest = longest_chunk(block, plan, sequences);
  const int64_t saved_floats = size_of<Saved>(block, longest);
  const int64_t scratch_floats = size_of<Scratch>(block, longest, plan.threads, backward);
  const int64_t worker_floats = scratch_floats + (saved != nullptr ? 0 : saved_floats);
  const Buffer memory = allocate(plan.workers.size * worker_floats);
  plan.workers.run([&](int64_t worker) {
    float* own = memory.get() + worker * worker_floats;
    const Share chunks = share(plan.chunks, plan.workers.size, worker);
    for (int64_t done = 0; done < chunks.count; ++done) {
      // Backward starts with what forward wrote last, which may still be in a cache.
      const int64_t index = chunks.first + (backward ? chunks.count - 1 - done : done);
      const Share part = share(sequences, plan.chunks, index);
      const int64_t rows = part.count * block.positions;
      float* kept = saved != nullptr ? saved + index * saved_floats : own + scratch_floats;
      Upcoming upcoming = {saved_stream(block, rows, kept, saved_floats, backward)};
      Arena kept_arena(kept), scratch_arena(own);
      const Chunk chunk = {block,
                           plan.threads,
                           Saved(kept_arena, block, rows),
                           Scratch(scratch_arena, block, rows, plan.threads, backward),
                           plan.threads.size == 1 ? &upcoming : nullptr,
                           done == 0,
                           part.first};
      body(worker, chunk, part.first * block.positions, rows);
    }
  });
}

/// Calls `body(array, size)` with a reference to the pointer of each gradient that is present.
template <class Body>
void each_array(BlockData& gradients, const Body& body) {
  for (int part = 0; part < part_count; ++part) {
    auto& [weight, bias] = gradients[part];
    if (weight.data != nullptr) body(weight.data, weight.rows * weight.columns);
    if (bias != nullptr) body(bias, part < map_count ? weight.rows : weight.columns);
  }
}

}  // namespace

Plan plan_batch(const Block& block, int64_t sequences) {
  const ThreadGroup all = ThreadGroup::for_work(sequences * block.positions * weight_count(block));
  const bool by_sequence = weight_count(block) <= small_block_floats &&
                           weight_count(block) * all.size <= gradient_budget_floats && all.kept_busy_by(sequences);
  const ThreadGroup workers = by_sequence ? ThreadGroup{std::min(all.size, sequences)} : ThreadGroup{};
  const int64_t rows = !by_sequence ? shared_chunk_rows : block.on_amx() ? amx_chunk_rows : worker_chunk_rows;
  const int64_t chunk_sequences = std::max<int64_t>(1, (rows + block.positions / 2) / block.positions);
  const int64_t chunks = std::min(sequences, round_up(divide_up(sequences, chunk_sequences), workers.size));
  return {chunks, workers, by_sequence ? ThreadGroup{} : all};
}

int64_t saved_size(const Block& block, const Plan& plan, int64_t sequences) {
  return plan.chunks * size_of<Saved>(block, longest_chunk(block, plan, sequences));
}

void forward(Block block, const Plan& plan, const Matrix& input, const Matrix& output, float* saved) {
  const Buffer operands = prepare_operands(block, plan, true);
  const int64_t sequences = input.rows / block.positions;
  each_chunk(block, plan, sequences, saved, false, [&](int64_t, const Chunk& chunk, int64_t first, int64_t rows) {
    forward(chunk, input.row_range(first, rows), output.row_range(first, rows));
  });
}

void backward(Block block, const Plan& plan, const Matrix& input, float* saved, const Matrix& gradient,
              const Matrix& input_gradient, const BlockData& gradients) {
  const Buffer operands = prepare_operands(block, plan, false);

  // The first worker sums in place. The others sum in a row each of `copies`.
  std::vector<BlockData> sums(plan.workers.size, gradients);
  Arena copy;
  each_array(sums[0], [&](float*, int64_t size) { copy.floats(size); });
  const Buffer memory = allocate((plan.workers.size - 1) * copy.size());
  const Matrix copies = {memory.get(), plan.workers.size - 1, copy.size(), copy.size()};
  plan.workers.run([&](int64_t worker) {
    Arena own(worker > 0 ? copies.row(worker - 1) : nullptr);
    each_array(sums[worker], [&](float*& array, int64_t size) {
      if (worker > 0) array = own.floats(size);
    });
    for (int part = 0; part < part_count; ++part) {
      const auto& [weight, bias] = sums[worker][part];
      if (part >= map_count && weight.data != nullptr) std::fill_n(weight.data, weight.columns, 0.F);
      if (bias != nullptr) std::fill_n(bias, part < map_count ? weight.rows : weight.columns, 0.F);
    }
  });

  const int64_t sequences = input.rows / block.positions;
  each_chunk(block, plan, sequences, saved, true, [&](int64_t worker, const Chunk& chunk, int64_t first, int64_t rows) {
    const auto rows_before = [&](const Matrix& batch) {
      return stream(block, batch.row(first), -rows * batch.columns, rows * batch.columns * batch.columns);
    };
    if (chunk.upcoming != nullptr)
      chunk.upcoming->rows = {rows_before(input), rows_before(input_gradient), rows_before(gradient)};
    backward(chunk, input.row_range(first, rows), gradient.row_range(first, rows),
             input_gradient.row_range(first, rows), sums[worker]);
  });

  if (copies.rows == 0) return;
  plan.workers.run([&](int64_t worker) {
    Arena offsets;
    each_array(sums[0], [&](float* array, int64_t size) {
      const auto [first, count] = share(size, plan.workers.size, worker, cache_line);
      kernels().add_rows(copies.column_range(offsets.size() + first, count), array + first);
      offsets.floats(size);
    });
  });
}

}  // namespace abrupt::ops::cpu

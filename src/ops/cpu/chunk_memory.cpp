#include <algorithm>

#include "ops/cpu/chunk.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/rounding.hpp"

// Where the arrays of a chunk lie.

namespace abrupt::ops::cpu {
namespace {

Head place_heads(Arena& arena, int64_t rows, const Block& block) {
  return {arena.matrix(rows, block.query_width()), arena.matrix(rows, block.key_width()),
          arena.matrix(rows, block.key_width()), arena.matrix(rows, block.query_width())};
}

Gated place_hidden(Arena& arena, int64_t rows, const Block& block) {
  if (block.on_amx()) return {};
  return {arena.matrix(rows, block.mlp_width()),
          block.form.gated_mlp ? arena.matrix(rows, block.mlp_width()) : Matrix{}};
}

/// These are never multiplied, so their blocks lie in the order in which they are made.
std::array<AmxTiles, 2> place_rounded_hidden(Arena& arena, int64_t rows, const Block& block) {
  const auto place = [&](bool is_there) {
    const AmxTiles by_row = place_tiles(arena, is_there ? rows : 0, block.mlp_width());
    return AmxTiles{by_row.data, by_row.step, by_row.stride};
  };
  return {place(block.on_amx()), place(block.on_amx() && block.form.gated_mlp)};
}

Saved::AtNorm place_norm(Arena& arena, int64_t rows, int64_t width, int64_t norms = 1) {
  return {arena.matrix(rows, width), reinterpret_cast<RowScale*>(arena.floats(2 * rows * norms))};
}

std::array<Saved::AtNorm, 2> place_head_norms(Arena& arena, int64_t rows, const Block& block) {
  if (block.form.query_key_norm == QueryKeyNorm::none) return {};
  return {place_norm(arena, rows, block.query_width(), block.form.heads),
          place_norm(arena, rows, block.key_width(), block.form.heads)};
}

/// Room to round that many rows of the block's widest activation.
float* place_pairs(Arena& arena, int64_t rows, const Block& block) {
  return arena.floats(
      rounded_size(block.precision, rows, std::max({block.width(), block.query_width(), block.mlp_width()})));
}

Scratch::Rounded place_rounded(Arena& arena, int64_t rows, const Block& block, bool backward) {
  Scratch::Rounded rounded{};
  rounded.activated = (backward ? place_right : place_left)(arena, rows, block.mlp_width());
  for (int map = 0; backward && map < (block.form.gated_mlp ? 2 : 1); ++map) {
    rounded.gradients[map] = place_left(arena, rows, block.mlp_width());
    rounded.transposed[map] = place_left(arena, block.mlp_width(), rows);
  }
  return rounded;
}

}  // namespace

bool Block::on_amx() const { return runs_on_amx(precision); }

Saved::Saved(Arena& arena, const Block& block, int64_t rows)
    : head_norms(place_head_norms(arena, rows, block)),
      heads(place_heads(arena, rows, block)),
      patterns(arena.floats(rows / block.positions * block.form.heads *
                            kernels().pattern_size(block.positions, block.form.causal))),
      first_norm(place_norm(arena, rows, block.width())),
      middle(arena.matrix(rows, block.width())),
      hidden(place_hidden(arena, rows, block)),
      rounded_hidden(place_rounded_hidden(arena, rows, block)),
      second_norm(place_norm(arena, rows, block.width())) {}

Scratch::Scratch(Arena& arena, const Block& block, int64_t rows, ThreadGroup threads, bool backward)
    : attention(arena.matrix(threads.size, (2 * block.positions + block.head_width()) * kernels().panel_width)),
      left_pairs(place_pairs(arena, rows, block)),
      right_pairs(place_pairs(arena, backward ? rows : 0, block)),
      weight_pairs(place_pairs(arena, block.width(), block)),
      activated(arena.matrix(block.on_amx() ? 0 : rows, block.mlp_width())),
      rounded(place_rounded(arena, block.on_amx() ? rows : 0, block, backward)) {
  if (!backward) return;
  hidden_gradient = place_hidden(arena, rows, block);
  middle_gradient = arena.matrix(rows, block.width());
  norm_gradient = arena.matrix(rows, block.width());
  head_gradients = place_heads(arena, rows, block);
}

}  // namespace abrupt::ops::cpu

#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/bf16.hpp"
#include "ops/cpu/simd/tile.hpp"

// Products on Intel's AMX, whose eight registers each hold a tile of 16 × 16 floats or pairs. Registers 0 to 3 sum a
// block of 2 × 2 tiles, 4 and 5 hold its left operand, and 6 and 7 its right one. The instructions are written as
// assembly, so that the rest of this compilation runs on any processor with AVX-512.

namespace abrupt::ops::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int64_t side = lanes, amx_tile_size = side * side;

/// Configuring takes as long as a small product, so it is done only if other code has had the registers meanwhile.
inline void configure_tiles() {
  constexpr Integers wanted = {1, 0, 0, 0, 0x400040, 0x400040, 0x400040, 0x400040, 0, 0, 0, 0, 0x10101010, 0x10101010};
  Integers current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (_mm512_cmpneq_epi32_mask(__m512i(current), __m512i(wanted)) != 0) asm volatile("ldtilecfg %0" : : "m"(wanted));
}

template <int Register>
[[gnu::always_inline]] inline void load_tile(const float* data, int64_t stride = side) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(data), "r"(stride), "i"(Register) : "memory");
}

/// The same for a tile that is not needed again soon, so that it leaves the first-level cache to the others.
template <int Register>
[[gnu::always_inline]] inline void stream_tile(const float* data) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(data), "r"(side), "i"(Register) : "memory");
}

template <int Register>
[[gnu::always_inline]] inline void store_tile(float* data, int64_t stride) {  // NOLINT(*-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(data), "r"(stride), "i"(Register) : "memory");
}

template <int Sum>
[[gnu::always_inline]] inline void add_product_of_tiles() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(4 + Sum / 2), "i"(6 + Sum % 2));
}

/// The part of a view [outer, terms] from `outer` and `term` on, as a tile. What lies beyond the view counts as zero.
template <bool TermsAdjoin, bool Transposes, bool IsWhole>
[[gnu::always_inline]] inline void round_tile(const Matrix& view, int64_t outer, int64_t term, float* tile) {
  const int64_t outers = view.rows - outer, terms = view.columns - term, stride = TermsAdjoin ? view.stride : view.step;
  const float* first = view.row(outer) + term * view.step;
  const auto part = [&](int64_t offset, int64_t count) {
    if (IsWhole) return load(first + offset);
    return count > 0 ? load(first + offset, static_cast<int>(smaller(count, lanes))) : Vector{};
  };
  Vector rows[side];
  unrolled<side>([&](int64_t row) {
    if constexpr (TermsAdjoin) {
      const int64_t count = row < outers ? terms : 0;
      rows[row] = to_bf16(part(row * stride, count), part(row * stride + lanes, count - lanes));
    } else {
      rows[row] = to_interleaved_bf16(part(2 * row * stride, 2 * row < terms ? outers : 0),
                                      part((2 * row + 1) * stride, 2 * row + 1 < terms ? outers : 0));
    }
  });
  if (Transposes) transpose(rows);
  unrolled<side>([&](int row) { store(tile + row * side, rows[row]); });
}

template <bool TermsAdjoin, bool Transposes>
[[gnu::flatten, gnu::noinline]] void round_tiles(const Matrix view, const AmxTiles tiles) {
  const auto round_at = [&](int64_t outer, int64_t term) {
    float* tile = tiles.from(outer, term).data + outer % block_side * side;
    outer + side <= view.rows&& term + block_side <= view.columns
        ? round_tile<TermsAdjoin, Transposes, true>(view, outer, term, tile)
        : round_tile<TermsAdjoin, Transposes, false>(view, outer, term, tile);
  };
  if constexpr (TermsAdjoin) {  // either way in the order of the view's memory
    for (int64_t outer = 0; outer < view.rows; outer += side) {
      for (int64_t term = 0; term < view.columns; term += block_side) round_at(outer, term);
    }
  } else {
    for (int64_t term = 0; term < view.columns; term += block_side) {
      for (int64_t outer = 0; outer < view.rows; outer += side) round_at(outer, term);
    }
  }
}

inline void round_left(const Matrix& left, const AmxTiles& tiles) {
  left.step == 1 ? round_tiles<true, false>(left, tiles) : round_tiles<false, true>(left, tiles);
}

inline void round_right(const Matrix& right, const AmxTiles& tiles) {
  const Matrix view = right.transposed();
  right.step == 1 ? round_tiles<false, false>(view, tiles) : round_tiles<true, true>(view, tiles);
}

[[gnu::flatten]] inline void widen_right(const AmxTiles& rounded, float factor, const Matrix& right) {
  const AmxTiles tiles = rounded;
  const Matrix target = right;
  for (int64_t term = 0; term < target.rows; term += block_side) {
    const int64_t terms = smaller(block_side, target.rows - term);
    each_vector(target.columns, [&](int64_t column, auto count) {
      const float* tile = tiles.from(column, term).data + column % block_side * side;
      float* entries = target.row(term) + column;
      for (int64_t row = 0; row < terms; row += 2, tile += side, entries += 2 * target.stride) {
        const auto pairs = Integers(load(tile));
        store(entries, Vector(_mm512_slli_epi32(__m512i(pairs), 16)) * factor, count);
        if (row + 1 < terms) store(entries + target.stride, Vector(pairs & ~0xFFFF) * factor, count);
      }
    });
  }
}

/// For each block of terms: `step` of the listed lines, or as much of the stream as the vector tiles would take.
[[gnu::always_inline]] inline void fetch_ahead(Lookahead& ahead) {
  if (ahead.line != nullptr) {
    for (int64_t count = smaller(ahead.step, ahead.lines_end - ahead.line); count > 0; --count) fetch(*ahead.line++);
    return;
  }
  constexpr int64_t tile_terms = block_side * block_side * side / (tile_rows * panel_width);
  const int64_t bytes = tile_terms / 2 * ahead.step, line = (bytes < 0 ? -4 : 4) * cache_line;
  for (int64_t index = 1; index <= (bytes < 0 ? -bytes : bytes) / (4 * cache_line); ++index) {
    fetch(ahead.address + index * line);
  }
  fetch(ahead.address += bytes);
}

/// The block of the output from `column` on, which is `Tall` if it has more than one tile's rows. Every entry is
/// summed in the same order whatever its block.
template <bool Tall>
[[gnu::always_inline]] inline void multiply_block(const StripProduct& product, int64_t column, Lookahead& ahead) {
  const int64_t columns = smaller(block_side, product.output.columns - column);
  const Matrix output = product.output.column_range(column, columns);
  const Matrix addend = product.addend.column_range(column, columns);
  const bool is_whole = output.rows % side == 0 && columns == block_side;
  alignas(64) static constexpr float zeros[block_side] = {};
  alignas(64) float staged[block_side * block_side];

  const float* first = product.bias != nullptr ? product.bias + column : zeros;
  int64_t first_stride = 0;
  if (is_whole && addend.data != nullptr && product.bias == nullptr) {
    first = addend.data;
    first_stride = addend.stride;
  } else if (columns < block_side || addend.data != nullptr) {
    for (int64_t index = 0; index < output.rows; ++index) {
      each_vector(columns, [&](int64_t offset, auto count) {
        const Vector added = addend.data != nullptr ? load(addend.row(index) + offset, count) : Vector{};
        store(staged + index * block_side + offset, load(first + offset, count) + added);
      });
    }
    first = staged;
    first_stride = block_side;
  }
  if (first == zeros) {
    asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  } else {
    load_tile<0>(first, first_stride);
    load_tile<1>(first + side, first_stride);
    if (Tall) load_tile<2>(first + side * first_stride, first_stride);
    if (Tall) load_tile<3>(first + side * first_stride + side, first_stride);
  }

  const float *left = product.left.data, *right = product.right.from(column, 0).data;
  for (int64_t term = 0; term < product.terms; term += block_side, left += block_size, right += block_size) {
    load_tile<4>(left);
    stream_tile<6>(right);
    add_product_of_tiles<0>();
    stream_tile<7>(right + amx_tile_size);
    add_product_of_tiles<1>();
    if (Tall) {
      load_tile<5>(left + amx_tile_size);
      add_product_of_tiles<2>();
      add_product_of_tiles<3>();
    }
    if (ahead.step != 0) fetch_ahead(ahead);
  }

  const Matrix sums = is_whole ? output : Matrix{staged, output.rows, columns, block_side};
  store_tile<0>(sums.data, sums.stride);
  store_tile<1>(sums.data + side, sums.stride);
  if (Tall) store_tile<2>(sums.row(side), sums.stride);
  if (Tall) store_tile<3>(sums.row(side) + side, sums.stride);
  for (int64_t index = 0; !is_whole && index < output.rows; ++index) {
    each_vector(columns, [&](int64_t offset, auto count) {
      store(output.row(index) + offset, load(sums.row(index) + offset), count);
    });
  }
}

[[gnu::flatten]] inline void multiply_tiles(const StripProduct& strip) {
  configure_tiles();
  const StripProduct product = strip;
  Lookahead ahead = product.lookahead != nullptr ? *product.lookahead : Lookahead{};
  for (int64_t column = 0; column < product.output.columns; column += block_side) {
    product.output.rows > side ? multiply_block<true>(product, column, ahead)
                               : multiply_block<false>(product, column, ahead);
  }
  if (product.lookahead != nullptr) *product.lookahead = ahead;
}

constexpr AmxKernels amx_product_kernels = {round_left, round_right, widen_right, multiply_tiles};
#endif

}  // namespace
}  // namespace abrupt::ops::cpu

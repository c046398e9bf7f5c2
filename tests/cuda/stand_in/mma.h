#pragma once

#include <array>
#include <type_traits>

#include "cuda_runtime.h"

/// The tensor cores' products of 16 × 16 tiles. Every lane keeps the whole of an operand, and eight entries of a sum.
/// These calls do not order a warp's use of memory, so lanes do not wait for each other in them.
namespace nvcuda::wmma {

// NOLINTBEGIN: the names are CUDA's.

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum { mem_row_major };

constexpr int side = 16, lanes = 32;

template <class Use, int rows, int columns, int depth, class Value, class Layout = void>
  requires(rows == side && columns == side && depth == side)
struct fragment {
  std::array<float, side * side> entries;
};

using Sum = fragment<accumulator, side, side, side, float>;

template <class Value>
void require_aligned(const Value* tile, unsigned stride) {
  if (reinterpret_cast<uintptr_t>(tile) % 32 != 0 || stride * sizeof(Value) % 16 != 0) {
    emulator::fail("a tile is misaligned");
  }
}

inline void fill_fragment(Sum& sum, float value) { sum.entries.fill(value); }

template <class Use, class Value, class Layout>
void load_matrix_sync(fragment<Use, side, side, side, Value, Layout>& operand, const Value* tile, unsigned stride) {
  require_aligned(tile, stride);
  for (int i = 0; i < side * side; ++i) {
    const int row = i / side, column = i % side;
    operand.entries[i] = tile[std::is_same_v<Layout, row_major> ? row * stride + column : column * stride + row];
  }
}

template <class Left, class Right>
void mma_sync(Sum& sum, const Left& left, const Right& right, const Sum& addend) {
  for (int i = threadIdx.x % lanes; i < side * side; i += lanes) {
    sum.entries[i] = addend.entries[i];
    for (int inner = 0; inner < side; ++inner) {
      sum.entries[i] += left.entries[i / side * side + inner] * right.entries[inner * side + i % side];
    }
  }
}

inline void store_matrix_sync(float* tile, const Sum& sum, unsigned stride, int /*row major*/) {
  require_aligned(tile, stride);
  for (int i = threadIdx.x % lanes; i < side * side; i += lanes) tile[i / side * stride + i % side] = sum.entries[i];
}

// NOLINTEND

}  // namespace nvcuda::wmma

#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/vector.hpp"

namespace abrupt::ops::cpu {
namespace {

constexpr int panel_vectors = registers / 8;
constexpr int panel_width = panel_vectors * lanes;

/// Into the second-level cache.
inline void fetch(const void* address) { __builtin_prefetch(address, 0, 2); }
inline void fetch(uintptr_t address) { fetch(reinterpret_cast<const void*>(address)); }  // NOLINT(*-int-to-ptr)

/// The instruction that a tile multiplies with. `vnni` does in one instruction what `int16` does in two.
enum class Instruction { fma, bf16, int16, vnni };

/// Adds to each lane of `sum` the product of the lanes of `left` and `right`, or of their pairs. The sums of int16 are
/// integers. Assembly keeps the compiler from shuffling sums between registers, and lets this compilation run on
/// processors that lack the newer instructions.
template <Instruction Kind, bool InAssembly>
[[gnu::always_inline]] inline void multiply_add(Vector& sum, Vector left, Vector right) {
#if defined(__AVX2__)
  if constexpr (Kind == Instruction::bf16) {  // NOLINT(*-branch-clone): it does not read assembly
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
  } else if constexpr (Kind == Instruction::vnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
  } else if constexpr (Kind == Instruction::int16) {
    Vector products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(left), "v"(right));
  } else if constexpr (InAssembly) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
  } else {
    sum = fma(left, right, sum);
  }
#else
  if constexpr (Kind == Instruction::int16) {
    const auto low = [](Vector pairs) { return Integers(pairs) << 16 >> 16; };
    const auto high = [](Vector pairs) { return Integers(pairs) >> 16; };
    sum = Vector(Integers(sum) + low(left) * low(right) + high(left) * high(right));
  } else {
    sum = fma(left, right, sum);
  }
#endif
}

/// Rows × Vectors of a product's output, summed in registers. Every entry is summed in the same order whatever its
/// tile, so a row's result does not depend on the rows around it. `Count` is the lanes in use of each vector.
///
/// Time any change here: with lambdas nested any deeper, GCC leaves the sums in memory and runs at half the speed.
template <int Rows, int Vectors, bool LeftTransposed, Instruction Kind, class Count>
class Tile {
 public:
  [[gnu::always_inline]] Tile(const Product& product, int64_t row, int64_t column, const float* right, Count count)
      : product_(product), row_(row), column_(column), count_(count), right_(right) {
#pragma GCC unroll 16
    for (int pointer = 0; pointer < left_pointers; ++pointer) left_[pointer] = product.left.row(row + pointer);
  }

  [[gnu::always_inline]] void compute() {
    if (!sums_integers && product_.bias != nullptr) {
      each_sum([&](Vector& sum, int, int offset) { sum = load(product_.bias + column_ + offset, count_); });
    } else {
      each_sum([&](Vector& sum, int, int) { sum = Vector{}; });
    }
    if constexpr (sums_integers) pin_sums();
    if (Vectors == panel_vectors && product_.lookahead != nullptr) {
      Lookahead& ahead = *product_.lookahead;
      ahead.line != nullptr ? add_terms_fetching_lines(ahead) : add_terms_fetching_stream(ahead);
    }
    while (!LeftTransposed && remaining_ >= 4) add_terms<4>([](int) {});
    while (remaining_ > 0) add_terms<1>([](int) {});
    if constexpr (sums_integers) scale_sums();
    if (product_.addend.data != nullptr) {
      each_entry(product_.addend, [&](Vector& sum, const float* addend) { sum += load(addend, count_); });
    }
    each_entry(product_.output, [&](Vector& sum, float* output) { store(output, sum, count_); });
  }

 private:
  static constexpr int left_pointers = LeftTransposed ? 1 : Rows;
  static constexpr bool sums_integers = Kind == Instruction::int16 || Kind == Instruction::vnni;

  /// Turns the integer sums into floats, and adds the bias.
  [[gnu::always_inline]] void scale_sums() {
    pin_sums();
    const float *row_scales = product_.row_scales + row_, *column_scales = product_.column_scales + column_;
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      const Vector column_scale = load(column_scales + vector * lanes, count_);
      const Vector bias = product_.bias != nullptr ? load(product_.bias + column_ + vector * lanes, count_) : Vector{};
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) {
        Vector& sum = sums_[row][vector];
        sum = fma(__builtin_convertvector(Integers(sum), Vector) * column_scale, splat(row_scales[row]), bias);
      }
    }
  }

  [[gnu::always_inline]] void each_sum(const auto& body) {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) body(sums_[row][vector], row, vector * lanes);
    }
  }

  [[gnu::always_inline]] void each_entry(const Matrix& matrix, const auto& body) {
    float* entries = matrix.row(row_) + column_;
    const int64_t stride = matrix.stride;
    each_sum([&](Vector& sum, int row, int offset) {
      if (row > 0 && offset == 0) pin(entries += stride);
      body(sum, entries + offset);
    });
  }

  /// Hides where the sums come from and go to. GCC would otherwise move them between registers within the loops.
  [[gnu::always_inline]] void pin_sums() {
#if defined(__AVX2__)
    each_sum([](Vector& sum, int, int) { asm volatile("" : "+v"(sum)); });
#endif
  }

  template <int Terms>
  [[gnu::always_inline]] void add_terms(const auto& before_term) {
#pragma GCC unroll 4
    for (int term = 0; term < Terms; ++term) {
      before_term(term);
      each_sum([&](Vector& sum, int row, int offset) {
        const float* entry = LeftTransposed ? left_[0] + row : left_[row % left_pointers] + term;
        multiply_add<Kind, (Vectors > 1)>(sum, broadcast(entry), load(right_ + offset, count_));
      });
      right_ += right_stride_;
      if (LeftTransposed) pin(left_[0] += left_step_);
    }
#pragma GCC unroll 16
    for (int pointer = 0; pointer < (LeftTransposed ? 0 : left_pointers); ++pointer) pin(left_[pointer] += Terms);
    remaining_ -= Terms;
  }

  [[gnu::always_inline]] void add_terms_fetching_lines(Lookahead& ahead) {
    const float* const* end = ahead.line + smaller(remaining_ / 4, ahead.lines_end - ahead.line);
    for (const float* const* line = ahead.line; line < end; ++line) {
      add_terms<4>([&](int term) {
        if (term == 0) fetch(*line);
        // A transposed operand's terms lie too far apart for the processor to fetch them unasked.
        if (LeftTransposed) __builtin_prefetch(left_[0] + 8 * left_step_ + Rows - 1);
      });
    }
    ahead.line = end;
  }

  /// Also fetches the weights, which may not stay in the cache from chunk to chunk: the next panel of them, a part
  /// for each tile of this one, or this tile of their gradient.
  [[gnu::always_inline]] void add_terms_fetching_stream(Lookahead& ahead) {
    if (LeftTransposed) each_entry(product_.output, [](Vector&, const float* output) { __builtin_prefetch(output); });
    constexpr int64_t line = 4 * cache_line;
    uintptr_t next_panel = reinterpret_cast<uintptr_t>(right_) + 4 * product_.right.panel_stride +
                           row_ / tile_rows * (remaining_ / 4) * line;
    uintptr_t address = ahead.address;
    for (const int64_t step = ahead.step; remaining_ >= 4; next_panel += line) {
      add_terms<4>([&](int term) {
        if (sums_integers || term % 2 == 0) fetch(address += step);
        if (term == 1 && !LeftTransposed) fetch(next_panel);
      });
    }
    ahead.address = address;
  }

  const Product& product_;
  int64_t row_, column_;
  Count count_;
  int64_t remaining_ = product_.left.columns, left_step_ = product_.left.step;
  int64_t right_stride_ = product_.right.stride;
  const float* left_[left_pointers];
  const float* right_;
  Vector sums_[Rows][Vectors];
};

}  // namespace
}  // namespace abrupt::ops::cpu

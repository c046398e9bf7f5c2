#include "ops/cpu/newton_schulz.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/product.hpp"

namespace abrupt::ops::cpu {
namespace {

/// With one T for Y and Z, several iterations can run on the small square Z Y alone, and the wide factor be
/// multiplied once by the product of their Ts. More than these would let rounding in Z Y grow noticeably.
constexpr int64_t most_joined_iterations = 5;

struct Iterates {
  Iterates(Arena& arena, const Matrix& like, bool sequential)
      : of_y(arena.matrix(like.rows, like.columns)),
        of_z(sequential ? arena.matrix(like.rows, like.columns) : of_y),
        spare_factor(arena.matrix(like.rows, like.columns)) {
    for (Matrix* square : {&z_y, &t, &joined_t, &spare}) *square = arena.matrix(like.rows, like.rows);
  }

  Matrix of_y, of_z, spare_factor;
  Matrix z_y, t, joined_t, spare;
};

/// output = factor × input + diagonal × I
void scale(ThreadGroup threads, const Matrix& input, double factor, const Matrix& output, double diagonal = 0) {
  threads.split(input.rows, tile_rows, [&](int64_t first, int64_t count) {
    kernels().scale(input.row_range(first, count), static_cast<float>(factor), output.row_range(first, count));
    if (diagonal == 0) return;
    for (int64_t row = first; row < first + count; ++row) output.row(row)[row] += static_cast<float>(diagonal);
  });
}

}  // namespace

void newton_schulz(ThreadGroup threads, const Matrix& matrix, const Whitening& options) {
  const Buffer memory = allocate(size_of<Iterates>(matrix, options.sequential));
  Arena arena(memory.get());
  Iterates state(arena, matrix, options.sequential);

  const auto make_t = [&](const Matrix& t) { scale(threads, state.z_y, -options.beta, t, 3 * options.beta); };
  const auto advance = [&](Matrix& factor, int64_t iterations) {
    multiply(threads, state.z_y, state.of_z, {state.of_y.transposed()});
    make_t(state.joined_t);
    for (int64_t i = 1; i < iterations; ++i) {
      const Matrix& last_t = i == 1 ? state.joined_t : state.t;
      multiply(threads, state.spare, last_t, {state.z_y});
      multiply(threads, state.z_y, state.spare, {last_t});
      make_t(state.t);
      multiply(threads, state.spare, state.t, {state.joined_t});
      std::swap(state.joined_t, state.spare);
    }
    multiply(threads, state.spare_factor, state.joined_t, {factor});
    std::swap(factor, state.spare_factor);
  };

  const double to_unit_norm = 1 / std::sqrt(matrix.rows * matrix.columns);
  scale(threads, matrix, to_unit_norm, state.of_y);
  if (options.sequential) scale(threads, matrix, to_unit_norm, state.of_z);
  const int64_t joined = !options.sequential && matrix.columns >= 2 * matrix.rows ? most_joined_iterations : 1;
  for (int64_t done = 0; done < options.iterations; done += joined) {
    advance(state.of_y, std::min(joined, options.iterations - done));
    if (options.sequential) {
      advance(state.of_z, 1);
    } else {
      state.of_z = state.of_y;
    }
  }
  scale(threads, state.of_z, 1, matrix);
}

}  // namespace abrupt::ops::cpu

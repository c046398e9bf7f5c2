#include "ops/cpu/newton_schulz.hpp"

#include <cmath>
#include <utility>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/product.hpp"

namespace abrupt::ops::cpu {
namespace {

struct Iterates {
  Iterates(Arena& arena, const Matrix& like, bool sequential)
      : z_y(arena.matrix(like.rows, like.rows)),
        next(arena.matrix(like.rows, like.columns)),
        of_y(arena.matrix(like.rows, like.columns)),
        of_z(sequential ? arena.matrix(like.rows, like.columns) : of_y) {}

  Matrix z_y, next, of_y, of_z;
};

void scale(Team team, const Matrix& input, double factor, const Matrix& output) {
  team.split(input.rows, 1, [&](int64_t first, int64_t count) {
    kernels().scale(input.row_range(first, count), static_cast<float>(factor), output.row_range(first, count));
  });
}

}  // namespace

void newton_schulz(Team team, const Matrix& matrix, const Whitening& options) {
  const Buffer memory = allocate(size_of<Iterates>(matrix, options.sequential));
  Arena arena(memory.get());
  Iterates state(arena, matrix, options.sequential);

  const auto times_t = [&](Matrix& factor) {
    multiply(team, state.z_y, state.of_z, {state.of_y.transposed()});
    scale(team, state.z_y, -options.beta, state.z_y);
    scale(team, factor, 3 * options.beta, state.next);
    multiply(team, state.next, state.z_y, {factor}, nullptr, state.next);
    std::swap(factor, state.next);
  };
  const double to_unit_norm = 1 / std::sqrt(matrix.rows * matrix.columns);
  scale(team, matrix, to_unit_norm, state.of_y);
  if (options.sequential) scale(team, matrix, to_unit_norm, state.of_z);
  for (int64_t i = 0; i < options.iterations; ++i) {
    times_t(state.of_y);
    if (options.sequential) {
      times_t(state.of_z);
    } else {
      state.of_z = state.of_y;
    }
  }
  scale(team, state.of_z, 1, matrix);
}

}  // namespace abrupt::ops::cpu

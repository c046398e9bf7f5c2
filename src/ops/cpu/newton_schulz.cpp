#include "ops/cpu/newton_schulz.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/iterates.hpp"

namespace abrupt::ops::cpu {
namespace {

constexpr unsigned as_either = as_left | as_right, as_any = as_either | as_transposed_right;

/// What takes each row to where the polynomials start.
std::vector<float> row_factors(const Matrix& matrix, const Whitening& options) {
  const double to_unit_norm = starting_norm(options) / std::sqrt(matrix.rows * matrix.columns);
  std::vector<float> factors(matrix.rows, static_cast<float>(to_unit_norm));
  if (options.method != WhiteningMethod::diagonal) return factors;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const double square = kernels().sum_squares(matrix.columns, matrix.row(row));
    double factor = to_unit_norm;
    for (int64_t i = 1; i < options.iterations; ++i) factor *= options.beta * (3 - factor * factor * square);
    factors[row] = static_cast<float>(factor);
  }
  return factors;
}

/// Several steps can run on the small square X Xᵀ alone, and the wide X be multiplied once by the product of their Ts.
/// Each step stretches the rounding errors of that square, and this is how many of the next ones they withstand.
size_t joined_steps(std::span<const Polynomial> steps, const Matrix& matrix, bool bf16) {
  constexpr size_t most = 5;
  if (matrix.columns < 2 * matrix.rows) return 1;
  const double largest_stretch = bf16 ? 60 : steps.front().quintic != 0 ? 2000 : INFINITY;
  size_t count = 0;
  for (double stretch = 1; count < std::min(most, steps.size()); ++count) {
    stretch *= steps[count].linear * steps[count].linear;
    if (stretch > largest_stretch) break;
  }
  return std::max<size_t>(count, 1);
}

/// Z's update sees the new Y, so the two are carried apart, as Z X and the like factor of Y.
void iterate_in_sequence(Iterates& iterates, const Matrix& matrix, const Whitening& options) {
  const auto wide = [&] { return iterates.place(matrix.rows, matrix.columns, as_any); };
  Iterate of_y = wide(), of_z = wide(), spare = wide();
  const Iterate t = iterates.place(matrix.rows, matrix.rows, as_left);
  for (const Iterate* factor : {&of_y, &of_z}) iterates.load(matrix, row_factors(matrix, options), {factor, as_any});
  for (int64_t half = 0; half < 2 * options.iterations; ++half) {
    Iterate& factor = half % 2 == 0 ? of_y : of_z;
    if (half + 1 == 2 * options.iterations) spare.values = matrix;
    iterates.multiply({.left = of_z, .right = of_y, .symmetric = false, .transposes_right = true},
                      {{&t, as_left, -options.beta, 3 * options.beta}});
    iterates.multiply({.left = t, .right = factor, .symmetric = false}, {{&spare, as_any}});
    std::swap(factor, spare);
  }
}

}  // namespace

void newton_schulz(ThreadGroup threads, const Matrix& matrix, const Whitening& options) {
  const bool bf16 = rounds_to_bf16(options);
  Iterates iterates(threads, bf16);
  if (options.sequential) return iterate_in_sequence(iterates, matrix, options);

  const auto square = [&] { return iterates.place(matrix.rows, matrix.rows, as_either); };
  const auto wide = [&] { return iterates.place(matrix.rows, matrix.columns, as_any); };
  Iterate x = wide(), next_x = wide();
  Iterate gram = square(), t = square(), earlier_t = square(), joined = square(), spare = square();
  iterates.load(matrix, row_factors(matrix, options), {&x, as_any});

  // From the product that gives the Gram matrix R, T = identity + cubic × R + quintic × R².
  const auto make_t = [&](const IterateProduct& product, const Polynomial& step, double identity, const Iterate& target,
                          unsigned uses, bool goes_on) {
    if (step.quintic == 0) {
      const Result result = {&target, uses, step.cubic, identity};
      return goes_on ? iterates.multiply(product, {{&gram, as_right}, result}) : iterates.multiply(product, {result});
    }
    iterates.multiply(product, {{&gram, as_either}});
    iterates.multiply({.left = gram, .right = gram, .addend_factor = step.cubic / step.quintic},
                      {{&target, uses, step.quintic, identity}});
  };

  const std::vector<Polynomial> schedule = polynomials(options);
  for (std::span steps = schedule; !steps.empty();) {
    const size_t count = joined_steps(steps, matrix, bf16);
    // Rounded on T's diagonal, a steep step's linear term would overshoot what the next step allows for.
    const double added = bf16 && count == 1 ? steps[0].linear : 0;
    make_t({.left = x, .right = x, .transposes_right = true}, steps[0], steps[0].linear - added, joined,
           count > 1 ? as_either : unsigned{as_left}, count > 1);
    for (size_t i = 1; i < count; ++i) {
      const bool goes_on = i + 1 < count;
      std::swap(t, earlier_t);
      const Iterate& last_t = i == 1 ? joined : earlier_t;
      iterates.multiply({last_t, gram}, {{&spare, as_left}});
      make_t({spare, last_t}, steps[i], steps[i].linear, t, goes_on ? as_either : unsigned{as_left}, goes_on);
      iterates.multiply({t, joined}, {{&spare, goes_on ? as_right : as_left}});
      std::swap(joined, spare);
    }
    steps = steps.subspan(count);
    if (steps.empty()) next_x.values = matrix;
    iterates.multiply({.left = joined, .right = x, .symmetric = false, .addend_factor = added},
                      {{&next_x, steps.empty() ? 0 : as_any}});
    std::swap(x, next_x);
  }
}

}  // namespace abrupt::ops::cpu

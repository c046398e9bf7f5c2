#include "ops/cpu/newton_schulz.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu/iterates.hpp"

// A step replaces the wide matrix X by T X, where T = linear × I + cubic × G + quintic × G² and G = X Xᵀ is the Gram
// matrix. The next step's Gram matrix is T G T. So a group of steps can run on small square matrices alone, and X be
// multiplied once, by the product of the group's Ts.

namespace abrupt::ops::cpu {
namespace {

constexpr unsigned as_either = as_left | as_right, as_any = as_either | as_transposed_right;

constexpr size_t most_steps_in_group = 5;
/// Each step multiplies the rounding errors of the Gram matrix by linear². A group ends before they have grown by more
/// than this factor. The cubic in fp32 never overshoots, and needs no such limit.
constexpr double most_error_growth_in_16_bits = 60, most_error_growth_of_quintic = 2000;

/// The factor of each row that brings the matrix to `starting_norm`. For the `diagonal` method it includes all
/// iterations but the last, which only scale rows.
std::vector<float> row_factors(const Matrix& matrix, const Whitening& options) {
  const double to_starting_norm = starting_norm(options) / std::sqrt(matrix.rows * matrix.columns);
  std::vector<float> factors(matrix.rows, static_cast<float>(to_starting_norm));
  if (options.method != WhiteningMethod::diagonal) return factors;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const double squared_norm = kernels().sum_squares(matrix.columns, matrix.row(row));
    double factor = to_starting_norm;
    for (int64_t i = 1; i < options.iterations; ++i) factor *= options.beta * (3 - factor * factor * squared_norm);
    factors[row] = static_cast<float>(factor);
  }
  return factors;
}

/// How many of the next `steps` form a group.
size_t group_size(std::span<const Polynomial> steps, const Matrix& matrix, bool rounds) {
  if (matrix.columns < 2 * matrix.rows) return 1;  // the square products would cost as much as the wide ones
  const bool is_quintic = steps.front().quintic != 0;
  const double most_growth = rounds       ? most_error_growth_in_16_bits
                             : is_quintic ? most_error_growth_of_quintic
                                          : INFINITY;
  size_t count = 0;
  for (double growth = 1; count < std::min(most_steps_in_group, steps.size()); ++count) {
    growth *= steps[count].linear * steps[count].linear;
    if (growth > most_growth) break;
  }
  return std::max<size_t>(count, 1);
}

/// The variant in which Z's update sees the new Y. It carries two wide matrices, Y's factor and Z X, and updates them
/// in turn, each by T = β (3 I − (Z X) (Y's factor)ᵀ).
void iterate_in_sequence(Iterates& iterates, const Matrix& matrix, const Whitening& options) {
  const auto wide = [&] { return iterates.place(matrix.rows, matrix.columns, as_any); };
  Iterate y_factor = wide(), z_x = wide(), next = wide();
  const Iterate t = iterates.place(matrix.rows, matrix.rows, as_left);
  for (const Iterate* start : {&y_factor, &z_x}) iterates.load(matrix, row_factors(matrix, options), {start, as_any});
  for (int64_t half_step = 0; half_step < 2 * options.iterations; ++half_step) {
    Iterate& updated = half_step % 2 == 0 ? y_factor : z_x;
    if (half_step + 1 == 2 * options.iterations) next.values = matrix;  // the last product is the result
    iterates.multiply({.left = z_x, .right = y_factor, .symmetric = false, .transposes_right = true},
                      {{&t, as_left, -options.beta, 3 * options.beta}});
    iterates.multiply({.left = t, .right = updated, .symmetric = false}, {{&next, as_any}});
    std::swap(updated, next);
  }
}

}  // namespace

void newton_schulz(ThreadGroup threads, const Matrix& matrix, const Whitening& options) {
  const Precision precision = product_precision(options);
  Iterates iterates(threads, precision);
  if (options.sequential) return iterate_in_sequence(iterates, matrix, options);

  const auto square = [&] { return iterates.place(matrix.rows, matrix.rows, as_either); };
  const auto wide = [&] { return iterates.place(matrix.rows, matrix.columns, as_any); };
  Iterate x = wide(), next_x = wide();
  Iterate gram = square(), t = square(), previous_t = square(), product_of_ts = square(), scratch = square();
  iterates.load(matrix, row_factors(matrix, options), {&x, as_any});

  // Computes G as `gram_product`, and sets target = identity × I + cubic × G + quintic × G². If the group has a further
  // step, `gram` keeps G, and the target can be either operand of a product.
  const auto compute_t = [&](const IterateProduct& gram_product, const Polynomial& step, double identity,
                             const Iterate& target, bool group_continues) {
    const unsigned uses = group_continues ? as_either : unsigned{as_left};
    if (step.quintic == 0) {
      const Result result = {&target, uses, step.cubic, identity};
      return group_continues ? iterates.multiply(gram_product, {{&gram, as_right}, result})
                             : iterates.multiply(gram_product, {result});
    }
    iterates.multiply(gram_product, {{&gram, as_either}});
    iterates.multiply({.left = gram, .right = gram, .addend_factor = step.cubic / step.quintic},
                      {{&target, uses, step.quintic, identity}});
  };

  const std::vector<Polynomial> schedule = polynomials(options);
  for (std::span steps = schedule; !steps.empty();) {
    const size_t count = group_size(steps, matrix, precision != Precision::fp32);
    // Rounded to bf16 on T's diagonal, a steep step's linear term could overshoot the range that the next step allows
    // for. So a step that stands alone leaves the term out of T, and adds linear × X to T X instead.
    const double linear_outside_t = precision == Precision::bf16 && count == 1 ? steps[0].linear : 0;
    compute_t({.left = x, .right = x, .transposes_right = true}, steps[0], steps[0].linear - linear_outside_t,
              product_of_ts, count > 1);
    for (size_t i = 1; i < count; ++i) {
      const bool group_continues = i + 1 < count;
      std::swap(t, previous_t);
      const Iterate& last_t = i == 1 ? product_of_ts : previous_t;
      iterates.multiply({last_t, gram}, {{&scratch, as_left}});
      compute_t({scratch, last_t}, steps[i], steps[i].linear, t, group_continues);  // the new G is T G T
      iterates.multiply({t, product_of_ts}, {{&scratch, group_continues ? as_right : as_left}});
      std::swap(product_of_ts, scratch);
    }
    steps = steps.subspan(count);
    if (steps.empty()) next_x.values = matrix;  // the last product is the result
    iterates.multiply({.left = product_of_ts, .right = x, .symmetric = false, .addend_factor = linear_outside_t},
                      {{&next_x, steps.empty() ? 0 : as_any}});
    std::swap(x, next_x);
  }
}

}  // namespace abrupt::ops::cpu

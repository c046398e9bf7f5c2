#include "methods/causal/simd/cells.hpp"

#include "ops/cpu/simd/vector.hpp"

// FiP's attention pattern, with a query in each lane. Compiled once for each instruction set.

namespace abrupt::ops::cpu {
namespace {

[[gnu::flatten]] inline void attend_to_cells(const CellHead& given, const float* biases) {
  const CellHead head = given;
  const int64_t keys = head.cells.rows;
  each_vector(head.shares.columns, [&](int64_t query, auto count) {
    const auto get = [&](const Matrix& matrix, int64_t row) { return load(matrix.row(row) + query, count); };
    const auto put = [&](int64_t row, Vector value) { store(head.shares.row(row) + query, value, count); };
    Vector top = {}, sum = {};
    for (int64_t key = 0; key < keys; ++key) {
      const Vector intercept = (get(head.shares, keys + key) + biases[keys + key]) * get(head.allowed, key);
      const Vector score = fma(get(head.shares, key) + biases[key], get(head.cells, key), intercept);
      top = max(top, score);
      put(key, score);
    }
    for (int64_t key = 0; key < keys; ++key) {
      const Vector weight = exp2((get(head.shares, key) - top) * log2_e) * get(head.allowed, key);
      sum += weight;
      put(key, weight);
    }
    const Vector one = exp2(-top * log2_e), factor = 1.F / max(one, sum);
    store(head.is_full + query, sum > one ? splat(1) : Vector{}, count);
    for (int64_t key = 0; key < keys; ++key) {
      const Vector weight = get(head.shares, key) * factor;
      put(key, weight * get(head.cells, key));
      put(keys + key, weight);
    }
  });
}

/// A softmax's backward pass where the weights sum to 1, and elsewhere an exponential's.
[[gnu::flatten]] inline void attend_to_cells_backward(const CellHead& given, const Matrix& gradients,
                                                      float* bias_sums) {
  const CellHead head = given;
  const Matrix gradient = gradients;
  const int64_t keys = head.cells.rows;
  each_vector(gradient.columns, [&](int64_t query, auto count) {
    const auto get = [&](const Matrix& matrix, int64_t row) { return load(matrix.row(row) + query, count); };
    const auto of_weight = [&](int64_t key) {
      return fma(get(gradient, key), get(head.cells, key), get(gradient, keys + key));
    };
    Vector mean = {};
    for (int64_t key = 0; key < keys; ++key) mean = fma(of_weight(key), get(head.shares, keys + key), mean);
    mean *= load(head.is_full + query, count);
    for (int64_t key = 0; key < keys; ++key) {
      const Vector of_score = (of_weight(key) - mean) * get(head.shares, keys + key);
      store(gradient.row(key) + query, of_score * get(head.cells, key), count);
      store(gradient.row(keys + key) + query, of_score, count);
    }
  });
  for (int64_t row = 0; row < gradient.rows; ++row) {
    Vector sum = {};
    each_vector(gradient.columns, [&](int64_t query, auto count) { sum += load(gradient.row(row) + query, count); });
    bias_sums[row] += sum_lanes(sum)[0];
  }
}

}  // namespace

#define ABRUPT_JOIN(left, right) left##right
#define ABRUPT_FOR_CELLS(table) ABRUPT_JOIN(table, _for_cells)
constexpr CellKernels ABRUPT_FOR_CELLS(ABRUPT_TABLE) = {attend_to_cells, attend_to_cells_backward};

}  // namespace abrupt::ops::cpu

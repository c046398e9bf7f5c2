#pragma once

#include "ops/cpu/kernels.hpp"

namespace abrupt::ops::cpu {

/// One head of FiP's attention, for the queries that are the columns.
struct CellHead {
  /// A row for each key and then another: at first what the score takes of the cell and what it adds, and afterwards
  /// the pattern times the cell and the pattern.
  Matrix shares;
  Matrix allowed, cells;  ///< [key, query]. A cell is 0 where it is not allowed
  float* is_full;         ///< 1 for each query whose weights sum to 1, and else 0
};

struct CellKernels {
  /// `biases` are added to the rows of the shares first.
  void (*attend)(const CellHead& head, const float* biases);
  /// Takes `gradient` from that of the last shares to that of the first, and adds to that of the biases.
  void (*attend_backward)(const CellHead& head, const Matrix& gradient, float* bias_sums);
};

/// One table for each instruction set, named after that set's `KernelTable`.
extern const CellKernels portable_kernels_for_cells, avx2_kernels_for_cells, avx512_kernels_for_cells;

}  // namespace abrupt::ops::cpu

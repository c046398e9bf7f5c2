#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "ops/cpu/amx_product.hpp"

// The matrices that whitening multiplies again and again: in fp32, or on AMX only as the operands that they will be.

namespace abrupt::ops::cpu {

/// What a matrix will be in later products.
enum Uses : unsigned { as_left = 1, as_right = 2, as_transposed_right = 4 };

struct Iterate {
  Matrix values;  ///< on AMX only the sizes
  AmxTiles left = {}, right = {}, transposed_right = {};
};

/// iterate = factor × a product + diagonal × I
struct Result {
  const Iterate* iterate;
  unsigned uses;
  double factor = 1, diagonal = 0;
};

/// left × right + addend_factor × right
struct IterateProduct {
  const Iterate& left;
  const Iterate& right;
  bool symmetric = true;
  bool transposes_right = false;
  double addend_factor = 0;
};

class Iterates {
 public:
  Iterates(ThreadGroup threads, Precision precision);

  /// Room for a matrix that may have these uses.
  Iterate place(int64_t rows, int64_t columns, unsigned uses);

  /// Sets an iterate to `matrix` with each row scaled.
  void load(const Matrix& matrix, std::span<const float> factors, const Result& result) const;

  /// A second result is made from the first. A result with no uses is written to its iterate's `values`.
  void multiply(const IterateProduct& product, std::initializer_list<Result> results) const;

 private:
  void multiply_on_amx(const IterateProduct& product, std::initializer_list<Result> results) const;

  ThreadGroup threads_;
  Precision precision_;
  bool amx_;
  std::vector<Buffer> memory_;
};

}  // namespace abrupt::ops::cpu

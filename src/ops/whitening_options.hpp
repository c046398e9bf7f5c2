#pragma once

#include <cstdint>
#include <vector>

#include "abrupt/core/precision.hpp"

namespace abrupt {

enum class WhiteningMethod {
  newton_schulz,  ///< a cubic that never overshoots
  diagonal,       ///< the same with the diagonals of Y and Z standing in for them: SWAN's fast variant
  quintic,        ///< Muon's, which trades convergence for a steep start
  polar_express   ///< a quintic for each step, the best for the range that the last one left
};

struct Whitening {
  int64_t iterations = 10;
  double beta = 0.5;        ///< of the two cubic methods
  bool sequential = false;  ///< in `newton_schulz`, Z's update sees the new Y
  WhiteningMethod method = WhiteningMethod::newton_schulz;
  Precision precision = Precision::fp32;  ///< of the products
};

/// What a step does to each singular value x: linear × x + cubic × x³ + quintic × x⁵.
struct Polynomial {
  double linear, cubic, quintic;
};

/// The steps that multiply matrices. Of `diagonal`'s iterations all but the last only scale rows.
std::vector<Polynomial> polynomials(const Whitening& options);

/// The Frobenius norm to which a matrix is first scaled.
double starting_norm(const Whitening& options);

/// The two factors of a `sequential` iteration would round apart at once, so they stay in fp32.
inline Precision product_precision(const Whitening& options) {
  return options.sequential ? Precision::fp32 : options.precision;
}

}  // namespace abrupt

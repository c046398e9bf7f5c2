#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace abrupt {

/// The way in which a metric improves: `down` for a loss, `up` for an accuracy.
enum class Direction { down, up };

/// One metric through training: finite values at increasing steps, spaced in any way.
struct Curve {
  std::string metric;
  std::vector<int64_t> steps;
  std::vector<double> values;
};

/// A sudden improvement that ends a plateau.
struct Drop {
  std::string metric;
  int64_t plateau_start = 0;
  int64_t start = 0;  ///< where the curve leaves the plateau
  int64_t step = 0;   ///< where it is half-way from `before` to `after`
  int64_t end = 0;    ///< where it has all but reached `after`
  double before = 0;
  double after = 0;
};

/// The drops of a curve, in order. The fall at the start of training, a smooth decay and the recovery from a spike
/// are none.
std::vector<Drop> find_drops(const Curve& curve, Direction direction = Direction::down);

}  // namespace abrupt

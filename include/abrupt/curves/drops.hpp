#pragma once

#include <cstdint>
#include <optional>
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

/// A worsening from which the curve has not recovered by its last row.
struct Divergence {
  std::string metric;
  int64_t step = 0;   ///< the first row that is clearly worse than `before`
  double before = 0;  ///< the level that the curve had reached
  double after = 0;   ///< the level of its last rows
};

/// The sudden changes of one curve.
struct CurveEvents {
  Direction direction = Direction::down;  ///< as given, or as inferred
  std::vector<Drop> drops;                ///< in order, and all before the divergence
  std::optional<Divergence> divergence;
};

/// Without a `direction`, the metric's name tells it, as `val_acc` does, or else the curve's shape. Throws
/// `InputError` if neither does and the result depends on it.
CurveEvents find_events(const Curve& curve, std::optional<Direction> direction = std::nullopt);

/// The drops of `find_events`. The fall at the start of training, a smooth decay and the recovery from a spike are
/// not drops.
std::vector<Drop> find_drops(const Curve& curve, std::optional<Direction> direction = std::nullopt);

}  // namespace abrupt

// Families of curves with planted answers, each under every kind of noise and spacing. The counts of errors go to
// GoogleTest's XML output; --gtest_random_seed=N draws other curves.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "abrupt/core/random.hpp"
#include "abrupt/curves/drops.hpp"

namespace abrupt {
namespace {

/// A loss of about 1 over a run from time 0 to 1.
struct Shape {
  std::function<double(double time)> loss;
  std::vector<double> drops = {};  ///< when each is half-way
  std::optional<double> divergence = {};
};

struct Family {
  std::string name;
  Shape (*draw)(Random&);
  bool is_relative = false;  ///< the noise always scales with the loss
  double noise = 0.05;       ///< at most
  double rows = 100;         ///< at least
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

double between(Random& random, double low, double high) { return std::lerp(low, high, random.uniform()); }
double falling(double time, double middle, double width) { return 1 / (1 + std::exp((time - middle) / width)); }
double first_fall(double time) { return 2 * std::exp(-time / 0.008); }

Shape single(Random& random) {
  const double middle = between(random, 0.2, 0.8), width = middle * between(random, 0.002, 0.06);
  return {[=](double time) { return 0.1 + first_fall(time) + falling(time, middle, width); }, {middle}};
}

Shape staircase(Random& random) {
  const double first = between(random, 0.1, 0.2), second = between(random, 0.35, 0.45),
               third = between(random, 0.7, 0.8);
  return {[=](double time) {
            return 0.1 + falling(time, first, 0.004) + falling(time, second, 0.004) + falling(time, third, 0.004);
          },
          {first, second, third}};
}

Shape second_in_logarithm(Random& random) {
  const double first = between(random, 0.2, 0.3), second = between(random, 0.6, 0.8),
               level = std::pow(10, -between(random, 2, 6));
  return {[=](double time) { return falling(time, first, 0.004) + level * (0.05 + falling(time, second, 0.01)); },
          {first, second}};
}

Shape grokking(Random& random) {
  const double middle = between(random, 0.1, 0.7), rise = between(random, 0.3, 3),
               delay = middle * between(random, 0.02, 0.3);
  return {
      [=](double time) { return 0.02 + (1 - rise * std::expm1(-time / delay)) * falling(time, middle, middle / 20); },
      {middle}};
}

Shape under_way(Random& random) {
  const double start = between(random, 0.7, 0.8);
  return {[=](double time) { return 1.2 + first_fall(time) - std::max(0.0, time - start) / (1 - start); },
          {(1 + start) / 2}};
}

/// Half of the fall is quick, and the rest is a long tail that the end of the learning rate's schedule bends down.
Shape long_tail(Random& random) {
  const double middle = between(random, 0.2, 0.5), width = between(random, 0.01, 0.03),
               tail = between(random, 0.1, 0.3);
  const auto loss = [=](double time) {
    const double rest = 0.15 + 0.3 * std::exp(-std::max(0.0, time - middle) / tail) - 0.2 * std::max(0.0, time - 0.7);
    return first_fall(time) + 0.55 * falling(time, middle, width) + rest;
  };
  return {loss, {middle + width}};
}

/// Two falls with a shelf between them that is far shorter than the plateau.
Shape close_stages(Random& random) {
  const double first = between(random, 0.4, 0.6), gap = first * between(random, 0.15, 0.35),
               share = between(random, 0.35, 0.65);
  return {[=](double time) {
            return 0.1 + 2 * share * falling(time, first, gap / 16) +
                   2 * (1 - share) * falling(time, first + gap, gap / 16);
          },
          {first, first + gap}};
}

/// A plateau from the first step, and training that goes on long after it ends.
Shape early(Random& random) {
  const double middle = between(random, 0.05, 0.2), width = middle * between(random, 0.02, 0.12);
  return {[=](double time) { return 0.1 + 2 * falling(time, middle, width); }, {middle}};
}

/// A language model's power law, with the bump that induction heads leave on it.
Shape induction(Random& random) {
  const double middle = between(random, 0.1, 0.3), width = middle * between(random, 0.03, 0.08),
               height = between(random, 0.4, 0.8), power = between(random, 0.3, 0.6);
  return {[=](double time) {
            return 2.5 + 8 * std::pow(1 + 20 * time / middle, -power) + height * falling(time, middle, width);
          },
          {middle}};
}

/// A drop, after which the loss goes back to its plateau or far above it, for good.
Shape diverged(Random& random) {
  const double middle = between(random, 0.1, 0.3), start = middle * between(random, 1.6, 3),
               height = random.below(2) == 0 ? 1 : std::pow(10, between(random, 0.3, 3));
  const auto loss = [=](double time) {
    return 0.1 + first_fall(time) + falling(time, middle, middle / 40) + (time > start ? height : 0);
  };
  return {loss, {middle}, start};
}

/// A drop, and then a spike that lasts longer than the loss had been down.
Shape drop_and_long_spike(Random& random) {
  const double middle = between(random, 0.1, 0.2), start = middle * between(random, 1.3, 2),
               end = start + (start - middle) * between(random, 1, 2.5), height = between(random, 1, 4);
  const auto loss = [=](double time) {
    return 0.1 + first_fall(time) + falling(time, middle, middle / 40) + (time > start && time < end ? height : 0);
  };
  return {loss, {middle}};
}

/// A held-out loss that rises and then falls back to where it began, because the model has died.
Shape collapse(Random& random) {
  const double middle = between(random, 0.2, 0.8), rise = between(random, 0.2, 3),
               delay = middle * between(random, 0.05, 0.3);
  return {[=](double time) { return 1 - rise * std::expm1(-time / delay) * falling(time, middle, 0.002); }};
}

Shape creep(Random& random) {
  const double start = between(random, 0.1, 0.5);
  return {[=](double time) { return 2 - std::max(0.0, time - start); }};
}

/// A step of a few percent, as a cut in the learning rate makes, in a run that has stopped learning.
Shape small_step(Random& random) {
  const double middle = between(random, 0.2, 0.8), height = between(random, 0.01, 0.04);
  return {[=](double time) { return 1 + first_fall(time) / 10 + height * falling(time, middle, 0.002); }};
}

Shape flat(Random&) {
  return {[](double) { return 1.0; }};
}

Shape decay(Random& random) {
  const double scale = std::pow(10, -between(random, 0.3, 2.5)), power = between(random, 0.2, 1.5);
  if (random.below(2) == 0) return {[=](double time) { return 0.1 + std::exp(-time / scale); }};
  return {[=](double time) { return 0.1 + std::pow(1 + time / scale, -power); }};
}

/// A decay on a clock that runs with a learning rate which warms up.
Shape warm_up(Random& random) {
  const double length = between(random, 0.005, 0.05);
  return {[=, loss = decay(random).loss](double time) {
    return loss(time < length ? time * time / (2 * length) : time - length / 2);
  }};
}

Shape spike(Random& random) {
  const double start = between(random, 0.2, 0.7), length = between(random, 0.005, 0.2),
               height = between(random, 0.3, 4);
  return {[=, loss = decay(random).loss](double time) {
    return loss(time) + (time > start ? height * falling(time, start + length, length / 8) : 0);
  }};
}

/// A spike that outlasts the training before it, after which the decay goes on from where it had been.
Shape long_spike(Random& random) {
  const double start = between(random, 0.1, 0.25), length = start * between(random, 1, 2),
               height = between(random, 1, 4);
  return {[=, loss = decay(random).loss](double time) {
    return time < start ? loss(time) : time < start + length ? loss(start) + height : loss(time - length);
  }};
}

/// A language model's power law, with a shoulder in the first third of its fall.
Shape shoulder(Random& random) {
  const double middle = between(random, 0.01, 0.05), height = between(random, 0.1, 0.2);
  return {[=](double time) {
    const double later = std::max(0.0, time - middle);
    return 0.3 + 0.15 * std::exp(-5 * time / middle) + height * falling(time, middle, middle / 6) +
           0.6 / std::sqrt(1 + later / (2 * middle));
  }};
}

Shape dip(Random& random) {
  const double start = between(random, 0.2, 0.7), end = start + between(random, 0.005, 0.1);
  return {[=](double time) { return first_fall(time) + (time > start && time < end ? 0.3 : 1); }};
}

constexpr double last_step = 100'000;

/// From `fewest` steps to twenty times as many: even, irregular, or logarithmic and then more of them.
std::vector<int64_t> draw_steps(double fewest, Random& random) {
  const int64_t spacing = random.below(3);
  const auto count =
      static_cast<int>(fewest * (spacing == 2 ? 4 : 1) * std::pow(spacing == 2 ? 5 : 20, random.uniform()));
  std::vector<int64_t> steps{0};
  for (int row = 1; row <= count; ++row) {
    const double share = (row - (spacing == 1 ? random.uniform() : 0)) / count;
    const int64_t step = std::llround(spacing == 2 ? std::pow(last_step, share) : last_step * share);
    if (step > steps.back()) steps.push_back(step);
  }
  return steps;
}

/// With no noise, or noise that is additive, multiplicative, heavy-tailed or autocorrelated. At any scale.
Curve observe(const Shape& shape, const Family& family, Random& random) {
  Curve curve{"loss", draw_steps(family.rows, random), {}};
  const int64_t kind = random.below(5);
  const double size = kind == 0 ? 0 : family.noise * between(random, 0.04, 1), memory = kind == 4 ? 0.9 : 0;
  const double scale = std::pow(10, between(random, -9, 9));
  double state = random.normal();
  for (const int64_t step : curve.steps) {
    state = memory * state + std::sqrt(1 - memory * memory) * random.normal();
    const double noise = size * (kind == 3 ? std::tan(std::numbers::pi * (random.uniform() - 0.5)) / 2 : state);
    const double loss = shape.loss(static_cast<double>(step) / last_step);
    curve.values.push_back(scale * (family.is_relative || kind == 2 ? loss * (1 + noise) : loss + noise));
  }
  return curve;
}

class DropFamily : public testing::TestWithParam<Family> {};

TEST_P(DropFamily, GetsItsPlantedAnswerForNineteenCurvesInTwenty) {
  constexpr int curves = 200;
  const Family& family = GetParam();
  int missed = 0, invented = 0, misplaced = 0, wrong_divergence = 0;
  for (int index = 0; index < curves; ++index) {
    Random random(GTEST_FLAG_GET(random_seed), family.name, index);
    const Shape shape = family.draw(random);
    const auto [direction, drops, divergence] = find_events(observe(shape, family, random));
    const auto is_near = [](const auto& event, double time) { return std::abs(event.step / last_step - time) < 0.04; };
    wrong_divergence += divergence && shape.divergence ? !is_near(*divergence, *shape.divergence)
                                                       : divergence.has_value() != shape.divergence.has_value();
    missed += drops.size() < shape.drops.size();
    invented += drops.size() > shape.drops.size();
    misplaced += drops.size() == shape.drops.size() && !std::ranges::equal(drops, shape.drops, is_near);
  }
  RecordProperty("missed", missed);
  RecordProperty("invented", invented);
  RecordProperty("misplaced", misplaced);
  RecordProperty("wrong_divergence", wrong_divergence);
  EXPECT_LE(wrong_divergence, curves / 20);
  EXPECT_LE(missed + invented + misplaced, curves / 20) << missed << " missed, " << invented << " invented";
}

INSTANTIATE_TEST_SUITE_P(
    , DropFamily,
    testing::Values(Family{"single", single}, Family{"staircase", staircase},
                    Family{"second_in_logarithm", second_in_logarithm, true}, Family{"grokking", grokking},
                    Family{"under_way", under_way}, Family{"long_tail", long_tail, true},
                    Family{"close_stages", close_stages}, Family{"early", early},
                    Family{"induction", induction, true, 0.005}, Family{"diverged", diverged},
                    Family{"drop_and_long_spike", drop_and_long_spike}, Family{"long_spike", long_spike},
                    Family{"shoulder", shoulder, true, 0.01}, Family{"collapse", collapse}, Family{"creep", creep},
                    Family{"small_step", small_step}, Family{"flat", flat}, Family{"decay", decay},
                    Family{"warm_up", warm_up}, Family{"spike", spike}, Family{"dip", dip},
                    Family{"short_single", single, false, 0.05, 40}, Family{"short_flat", flat, false, 0.05, 10},
                    Family{"short_decay", decay, false, 0.05, 10}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace abrupt

#include "config/cadence.hpp"

#include <cmath>

namespace abrupt {

void read_cadence(Fields& fields, const std::string& key, Cadence& cadence) {
  const Json& given = fields.peek(key);
  if (given.is_array()) cadence = std::vector<int64_t>();
  if (given.is_object()) cadence = LogSpaced{0};
  if (given.is_primitive() && !given.is_null()) cadence = 0;

  if (auto* period = std::get_if<int64_t>(&cadence)) fields.read(key, *period, at_least(1));
  if (auto* steps = std::get_if<std::vector<int64_t>>(&cadence)) fields.read(key, *steps, between(0, most_steps));
  if (auto* spaced = std::get_if<LogSpaced>(&cadence)) {
    fields.nest(key, [&](Fields& inner) { inner.read("log", spaced->count, between(2, 1e6)); });
  }
}

DueSteps::DueSteps(const Cadence& cadence, const TrainOptions& train) {
  if (const auto* period = std::get_if<int64_t>(&cadence)) period_ = *period;
  if (const auto* steps = std::get_if<std::vector<int64_t>>(&cadence)) listed_.insert(steps->begin(), steps->end());
  if (const auto* spaced = std::get_if<LogSpaced>(&cadence)) {
    // Early steps that would coincide are moved apart. A run that outlasts its schedule goes on at the same ratio.
    const auto length = static_cast<double>(std::max<int64_t>(train.schedule.steps.value_or(train.steps), 2));
    for (int64_t i = 0, step = 0; step < train.steps; ++i) {
      const double ideal = std::pow(length, static_cast<double>(i) / static_cast<double>(spaced->count - 1));
      step = std::max<int64_t>(step + 1, std::llround(ideal));
      listed_.insert(step);
    }
  }
}

}  // namespace abrupt

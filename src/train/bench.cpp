#include <algorithm>
#include <chrono>
#include <numeric>

#include "abrupt/train/train.hpp"
#include "config/parts.hpp"
#include "run/machine.hpp"
#include "train/trainer.hpp"

namespace abrupt {

Json bench(const Experiment& experiment, int64_t steps) {
  constexpr int warm_up_steps = 3;
  if (steps < 1) throw InputError("a benchmark needs at least 1 step, not ", steps);
  const Experiment given = checked(experiment);
  const c10::Device device = find_device(given.device);
  const Experiment chosen = resolved(given, device);
  Trainer trainer(chosen, device);
  for (int i = 0; i < warm_up_steps; ++i) trainer.take_step();
  trainer.settle();

  // A GPU runs behind the host, as it does in training, so there a sample is the mean of several steps.
  const int64_t per_sample = device.is_cpu() ? 1 : std::min<int64_t>(steps, 10);
  std::vector<double> seconds;
  for (int64_t taken = 0; taken < steps; taken += per_sample) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < per_sample; ++i) trainer.take_step();
    trainer.settle();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    seconds.push_back(elapsed.count() / static_cast<double>(per_sample));
  }
  std::ranges::sort(seconds);
  const auto quartile = [&](size_t which) {
    const size_t place = which * (seconds.size() - 1);
    return std::midpoint(seconds[place / 4], seconds[(place + 3) / 4]);
  };

  Json result = {{"seconds_per_step", quartile(2)},
                 {"lower_quartile", quartile(1)},
                 {"upper_quartile", quartile(3)},
                 {"steps", trainer.step() - warm_up_steps},
                 {"precision", to_json(chosen).at("precision")}};
  result.update(trainer.memory());
  result.update(describe_machine(chosen, device));
  return result;
}

}  // namespace abrupt

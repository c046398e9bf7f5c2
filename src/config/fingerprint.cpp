#include "config/fingerprint.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "abrupt/core/error.hpp"

// A checksum would differ wherever a task's arithmetic rounds otherwise. So a tensor is summarized by a few sums of its
// entries under fixed random weights, which move by about the Euclidean distance between the old and the new tensor.
// Runs store these sums, so the sample and the weights are part of the stored format.

namespace abrupt {
namespace {

/// A finite split is sampled whole, up to these many examples and input values.
constexpr int64_t most_sampled_examples = 1 << 16, most_sampled_inputs = 1 << 20;

// The root mean square change of a tensor's entries that is put down to rounding:
constexpr double rounding_of_deviation = 1e-3;      // as a share of their standard deviation,
constexpr double rounding_of_mean = 1e-6;           // plus this share of their mean,
constexpr double most_rounding_of_integers = 0.01;  // but at most one integer in 10,000 off by one.

using WeightedSums = std::array<double, 4>;

/// In plain loops, so that the thread count changes no bit.
Json sketch_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  const at::Tensor values = tensor.to(at::kDouble).nan_to_num(0, 0, 0).contiguous();
  Random random(0, "fingerprint");
  WeightedSums sums{};
  double count = 0, mean = 0, squared_deviations = 0;
  for (const double value : std::span(values.const_data_ptr<double>(), values.numel())) {
    uint64_t bits = random.bits();
    for (double& sum : sums) {
      sum += value * static_cast<int16_t>(bits) / 0x1p15;  // a weight from −1 to 1
      bits >>= 16;
    }
    const double deviation = value - mean;
    mean += deviation / ++count;
    squared_deviations += deviation * (value - mean);
  }
  double rounding = rounding_of_deviation * std::sqrt(squared_deviations / count) + rounding_of_mean * std::abs(mean);
  if (!tensor.is_floating_point()) rounding = std::min(rounding, most_rounding_of_integers);
  return {{"shape", detail::concat(tensor.sizes())}, {"sums", sums}, {"tolerance", rounding * std::sqrt(count)}};
}

bool entries_match(const Json& before, const Json& now) {
  if (!before.is_object() || !now.is_object()) return before == now;
  const auto is_near = [tolerance = before.at("tolerance").get<double>()](double one, double other) {
    return std::abs(one - other) <= tolerance;
  };
  return before.at("shape") == now.at("shape") &&
         std::ranges::equal(before.at("sums").get<WeightedSums>(), now.at("sums").get<WeightedSums>(), is_near);
}

}  // namespace

Json data_fingerprint(const Experiment& experiment) {
  if (experiment.task.contains("fingerprint")) return nullptr;
  const std::unique_ptr<Task> task = make_task(experiment);
  const TaskInfo info = task->info();
  const int64_t inputs = info.dimensions.positions * std::max<int64_t>(info.dimensions.features, 1);
  const int64_t evaluated = experiment.train.eval_size;
  const int64_t of_finite_split = std::max(evaluated, std::min(most_sampled_examples, most_sampled_inputs / inputs));

  Json splits = Json::object();
  for (const auto& [split, size] : info.splits) {
    const Batch batch =
        fixed_sample(*task, experiment.task.value("seed", uint64_t{0}), split, size ? of_finite_split : evaluated);
    Json entries = {{"size", size ? Json(*size) : Json()},   {"tokens", sketch_of(batch.tokens)},
                    {"features", sketch_of(batch.features)}, {"targets", sketch_of(batch.targets)},
                    {"weights", sketch_of(batch.weights)},   {"attention_mask", sketch_of(batch.attention_mask)},
                    {"prompt_length", batch.prompt_length}};
    for (const auto& [group, members] : batch.groups) entries["group " + group] = sketch_of(members);
    splits[split] = std::move(entries);
  }
  return splits;
}

std::string data_change(const Json& before, const Json& now) {
  for (const auto& [split, entries] : before.items()) {
    if (!now.contains(split)) return "the split " + split + " is gone";
    for (const auto& [name, entry] : entries.items()) {
      if (!entries_match(entry, now.at(split).value(name, Json())))
        return detail::concat("the split ", split, " differs in its ", name);
    }
  }
  return "";
}

}  // namespace abrupt

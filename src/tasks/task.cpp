#include "abrupt/tasks/task.hpp"

#include "core/names.hpp"
#include "core/shuffle.hpp"
#include "tasks/splits.hpp"

namespace abrupt {
namespace {

/// Asks the task for a batch, and refuses one that would fail later with a message about something else.
Batch checked_batch(const Task& task, const TaskInfo& info, const std::string& split, std::span<Example> examples) {
  Batch batch = task.batch(split, examples);
  const Dimensions& dimensions = info.dimensions;
  const at::Tensor& input = dimensions.vocabulary > 0 ? batch.tokens : batch.features;
  const int64_t size = std::ssize(examples),
                length = input.defined() && input.dim() > 1 ? input.size(1) : dimensions.positions;
  const auto check_shape = [&](const std::string& name, const at::Tensor& tensor, at::ScalarType type,
                               at::IntArrayRef shape) {
    if (!tensor.defined() || !tensor.is_cpu() || tensor.scalar_type() != type || tensor.sizes() != shape) {
      throw Error(
          "the task's ", name, " must be ", type, shape, " on the CPU for a batch of ", size, ", but are ",
          tensor.defined() ? detail::concat(tensor.scalar_type(), tensor.sizes(), " on ", tensor.device()) : "missing");
    }
  };
  const auto check = [&](const std::string& name, const at::Tensor& tensor, at::ScalarType type) {
    check_shape(name, tensor, type, {size, length});
  };

  const bool classes = batch.loss == Loss::cross_entropy;
  if (batch.tokens.defined() != (dimensions.vocabulary > 0) || batch.features.defined() != (dimensions.features > 0) ||
      !input.defined()) {
    throw Error(
        "the task's batch must have tokens if its dimensions have a vocabulary, features if they have features, and "
        "one of the two");
  }
  if (batch.tokens.defined()) check("tokens", batch.tokens, at::kLong);
  if (batch.features.defined())
    check_shape("features", batch.features, at::kFloat, {size, length, dimensions.features});
  const int64_t outputs = dimensions.outputs;
  if (classes || outputs == 1) {
    check("targets", batch.targets, classes ? at::kLong : at::kFloat);
  } else {
    check_shape("targets", batch.targets, at::kFloat, {size, length, outputs});
  }
  if (batch.weights.defined()) check("weights", batch.weights, at::kFloat);
  for (const auto& [name, members] : batch.groups) check("group " + name, members, at::kBool);

  if (classes && (batch.targets.min().item<int64_t>() < 0 || batch.targets.max().item<int64_t>() >= outputs)) {
    throw Error("the task's targets must lie in 0 to ", outputs - 1, ", also where their weight is 0");
  }
  if (batch.prompt_length != 0 &&
      (!classes || batch.features.defined() || batch.prompt_length < 1 || batch.prompt_length > length ||
       !batch.targets.slice(1, 0, -1).equal(batch.tokens.slice(1, 1)))) {
    throw Error("the task's prompt_length must lie within its tokens, and each target must then be the next token");
  }
  if (batch.prompt_length != 0 && batch.attention_mask.defined())
    throw Error("the task has a prompt_length, so it can have no attention mask");
  return batch;
}

}  // namespace

bool Task::has_attention_mask() const { return fixed_sample(*this, 0, "held_out", 1).attention_mask.defined(); }

std::optional<int64_t> split_size(const TaskInfo& info, const std::string& split) {
  const auto found = info.splits.find(split);
  if (found == info.splits.end()) {
    throw InputError("the task has no split ", split, "; it has ", listing(keys_of(info.splits)));
  }
  if (found->second.value_or(1) < 1) throw InputError("the task's split ", split, " has no examples");
  return found->second;
}

Batch training_batch(const Task& task, uint64_t data_seed, int64_t step, int64_t size) {
  const TaskInfo info = task.info();
  const std::optional<int64_t> set_size = split_size(info, "train");
  std::vector<Example> examples;
  examples.reserve(size);
  std::optional<Shuffle> epoch;
  for (int64_t i = 0; i < size; ++i) {
    int64_t index = step * size + i;
    if (set_size) {
      if (!epoch || index % *set_size == 0) epoch.emplace(Random(data_seed, "epoch", index / *set_size), *set_size);
      index = (*epoch)[index % *set_size];
    }
    examples.push_back({index, Random(data_seed, "batch", step, i)});
  }
  return checked_batch(task, info, "train", examples);
}

Random sample_random(uint64_t task_seed, const std::string& split, int64_t index) {
  return {task_seed, "split/" + split, 0, static_cast<uint64_t>(index)};
}

Batch fixed_sample(const Task& task, uint64_t task_seed, const std::string& split, int64_t size) {
  const TaskInfo info = task.info();
  const int64_t count = std::min(size, split_size(info, split).value_or(size));
  std::vector<Example> examples;
  examples.reserve(count);
  for (int64_t i = 0; i < count; ++i) examples.push_back({i, sample_random(task_seed, split, i)});
  return checked_batch(task, info, split, examples);
}

}  // namespace abrupt

#include "signals/signatures.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_unique.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/tensor.h>

#include "abrupt/model/inference.hpp"
#include "model/attention_mask.hpp"
#include "model/slices.hpp"
#include "tasks/batches.hpp"
#include "tasks/what_to_look_for.hpp"

namespace abrupt::signals {
namespace {

/// [sequence, position]: where the model answers.
at::Tensor answering(const Batch& batch) {
  at::Tensor counted = counted_positions(batch);
  if (batch.prompt_length > 0) counted.slice(1, 0, batch.prompt_length - 1).fill_(false);
  return counted;
}

/// [sequence, head]: the share of the `counted` queries' attention that goes to the keys that `holds` marks.
at::Tensor attention_on(const at::Tensor& patterns, const at::Tensor& holds, const at::Tensor& counted) {
  const at::Tensor weights = counted.to(patterns.options()).unsqueeze(1);
  return (((patterns * holds.to(patterns.options()).unsqueeze(1)).sum(3) * weights).sum(2) / weights.sum(2)).cpu();
}

/// For each layer, the attention of each head on each of `kinds`, and what flat attention would score.
std::vector<Samples> score_heads(const Model& model, const Inputs& inputs, const std::vector<Relation>& kinds,
                                 const at::Tensor& counted) {
  const std::vector<std::string> points = pattern_points(model);
  std::vector<Samples> layers(points.size());
  int64_t first = 0;
  for (const Inputs& slice : points.empty() ? std::vector<Inputs>() : slices(model, inputs)) {
    const auto own = [&](const at::Tensor& all) { return all.size(0) == 1 ? all : all.narrow(0, first, slice.size()); };
    const at::Tensor flat =
        flat_pattern(visible_keys(slice.attention_mask, reach_of(model), slice.length(), model.compute().device));
    const auto look = [&](const at::Tensor& patterns, const std::string& point) {
      Samples& samples = layers[std::ranges::find(points, point) - points.begin()];
      for (const auto& [name, holds] : kinds) {
        const at::Tensor scores = attention_on(patterns, own(holds), own(counted));
        for (const auto& [key, more] :
             {std::pair(name, scores),
              std::pair(name + "_chance", attention_on(flat, own(holds), own(counted)).expand_as(scores))}) {
          samples[key] = first == 0 ? more : at::cat({samples[key], more});
        }
      }
      return patterns;
    };
    predict(model, slice, {{"blocks.*.attn.hook_pattern", look}});
    first += slice.size();
  }
  return layers;
}

void add_attention_progress(Samples& samples, const Model& model, const Task& task, const Batch& batch) {
  const Relations relations = task.relations(batch);
  at::Tensor ideal;
  for (const auto& [name, holds] : relations.kinds) {
    if (std::ranges::count(relations.ideal, name) > 0) ideal = ideal.defined() ? ideal | holds : holds;
  }
  if (!ideal.defined()) return;
  const at::Tensor counted = answering(batch);
  const std::vector<Samples> layers = score_heads(model, batch.inputs(), {{"attention_progress", ideal}}, counted);
  for (const Samples& layer : layers) {
    for (const auto& [name, scores] : layer) {
      const at::Tensor part = scores.mean(1).masked_select(counted.any(1)) / std::ssize(layers);
      samples[name] = samples.contains(name) ? samples[name] + part : part;
    }
  }
}

void add_repetition(Samples& samples, const Model& model, const Batch& batch) {
  constexpr int64_t most_generated = 8;  // without a prompt
  const Dimensions& dimensions = model.dimensions();
  if (batch.loss != Loss::cross_entropy || !model.architecture().is_causal() || dimensions.features > 0 ||
      dimensions.outputs > dimensions.vocabulary || batch.attention_mask.defined() ||
      !batch.targets.slice(1, 0, -1).equal(batch.tokens.slice(1, 1))) {
    return;
  }
  const int64_t length = batch.targets.size(1);
  const int64_t prompt =
      batch.prompt_length > 0 ? batch.prompt_length : std::max<int64_t>(length - most_generated + 1, 1);
  if (length - prompt < 1) return;
  const auto repeated = [](const at::Tensor& tokens) {
    return (tokens.slice(1, 1) == tokens.slice(1, 0, -1)).to(at::kCPU, at::kFloat).mean(1);
  };
  samples["repetition"] = repeated(generate(model, batch.tokens.slice(1, 0, prompt), length + 1 - prompt));
  samples["target_repetition"] = repeated(batch.targets.slice(1, prompt - 1));
}

/// The last hidden states, after the final norm if there is one.
at::Tensor last_states(const Model& model, const Batch& batch) {
  const at::Tensor states = record(model, batch.inputs(), {model.architecture().state_points().back()}).begin()->second;
  return model.architecture().normalize_last_state(states, model.weights()).detach().cpu();
}

void add_collapse(Samples& samples, const Model& model, const Batch& batch) {
  if (model.architecture().state_points().empty()) return;
  at::Tensor states = last_states(model, batch), counted = answering(batch);
  if (counted.sum(1).max().item<int64_t>() >= 3) {
    if (model.architecture().is_causal())
      counted = counted & (counted.cumsum(1) > 1);  // the first is often learned early
  } else {  // with next to one answer a sequence, those of two neighbouring sequences are compared
    const auto in_pairs = [](const at::Tensor& all) {
      return all.slice(0, 0, all.size(0) / 2 * 2).unflatten(0, {all.size(0) / 2, 2}).flatten(1, 2);
    };
    states = in_pairs(states);
    counted = in_pairs(counted);
  }
  const at::Tensor mean = (states * counted.unsqueeze(2)).sum(at::IntArrayRef{0, 1}) / counted.sum();
  samples["collapse"] = mean_cosines(states, counted);
  samples["centred_collapse"] = mean_cosines(states - mean, counted);
}

/// Sequences of the batch's tokens in random order, as distinct as they can be, and then the same again.
at::Tensor repeated_tokens(const at::Tensor& tokens) {
  const at::Tensor kinds = std::get<0>(at::_unique(tokens));
  const int64_t half = tokens.size(1) / 2;
  std::vector<int64_t> places;
  for (int64_t row = 0; row < tokens.size(0); ++row) {
    Random random(0, "repeated tokens", 0, row);
    while (std::ssize(places) < (row + 1) * half) {
      for (const int64_t place : random.permutation(kinds.numel())) places.push_back(place);
    }
    places.resize((row + 1) * half);
  }
  return kinds.index_select(0, at::tensor(places)).view({-1, half}).repeat({1, 2});
}

}  // namespace

at::Tensor mean_cosines(const at::Tensor& states, const at::Tensor& counted) {
  const at::Tensor exact = states.to(at::kDouble), count = counted.sum(1);
  const at::Tensor units = exact / exact.norm(2, 2, true).clamp_min(1e-30) * counted.unsqueeze(2);
  return ((units.sum(1).square().sum(1) - units.square().sum({1, 2})) / (count * (count - 1))).masked_select(count > 1);
}

Samples plateau_signatures(const Model& model, const Task& task, const Batch& batch) {
  Samples samples;
  add_attention_progress(samples, model, task, batch);
  add_repetition(samples, model, batch);
  add_collapse(samples, model, batch);
  std::erase_if(samples, [](const auto& entry) { return entry.second.numel() == 0; });
  return samples;
}

std::vector<Samples> head_scores(const Model& model, const Batch& batch) {
  const bool repeats = !batch.features.defined() && batch.tokens.size(1) >= 4;
  Inputs inputs = repeats ? Inputs(repeated_tokens(batch.tokens)) : batch.inputs();
  if (repeats && !model.permanent_hooks().empty()) {  // their relations need the task's own length, and its labels
    inputs.tokens = inputs.tokens.repeat({1, 2}).slice(1, 0, batch.tokens.size(1)).contiguous();
    inputs.labels = batch.inputs().labels;
  }
  if (inputs.length() < 2) return {};
  const at::Tensor key = at::arange(inputs.length()).view({1, 1, -1}), query = key.mT();
  std::vector<Relation> kinds = {{"previous_token", query - 1 == key}};
  if (repeats) {
    kinds.insert(kinds.end(), {induction_relation(inputs.tokens), duplicate_relation(inputs.tokens)});
  }
  return score_heads(model, inputs, kinds, key[0] >= (repeats ? inputs.length() / 2 : 1));
}

}  // namespace abrupt::signals

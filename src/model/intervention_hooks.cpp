#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>
#include <limits>

#include "abrupt/core/error.hpp"
#include "abrupt/model/inference.hpp"
#include "abrupt/model/interventions.hpp"
#include "core/names.hpp"
#include "core/transfer.hpp"
#include "model/attention_mask.hpp"
#include "model/hook_points.hpp"

namespace abrupt {
namespace {

/// The indices of an activation's head axis, if it has one, and of its (query) position axis.
struct Axes {
  std::optional<int64_t> head;
  int64_t position;
};

Axes axes_of(const std::string& hook) {
  if (hook.ends_with("hook_pattern") || hook.ends_with("hook_attn_scores")) return {1, 2};
  if (fits("*.attn.hook_*", hook) || fits("*.hook_[qkv]_input", hook)) return {2, 1};
  return {std::nullopt, 1};
}

void require_index(int64_t index, int64_t count, const char* kind) {
  if (index < 0 || index >= count) throw InputError("there is no ", kind, " ", index, ", only 0 to ", count - 1);
}

/// True at the intervention's heads and positions. The mask broadcasts to `shape`.
at::Tensor chosen_entries(const Intervention& intervention, const Axes& axes, at::IntArrayRef shape,
                          c10::Device device) {
  const auto along = [&](int64_t axis, const std::vector<int64_t>& indices, const char* kind) {
    const at::Tensor selected = at::zeros({shape.at(axis)}, at::kBool).fill_(indices.empty());
    for (const int64_t index : indices) {
      require_index(index, shape[axis], kind);
      selected.data_ptr<bool>()[index] = true;
    }
    std::vector<int64_t> spread(shape.size(), 1);
    spread[axis] = shape[axis];
    return selected.view(spread);
  };
  const at::Tensor positions = along(axes.position, intervention.positions, "position");
  return send(axes.head ? positions & along(*axes.head, intervention.heads, "head") : positions, device);
}

Activations means_over(const Inputs& sample, const Model& model, const std::string& pattern) {
  Activations sums;
  const auto add = [&](const at::Tensor& activation, const std::string& name) {
    // A score that a mask hides is −∞, and counts as 0.
    const at::Tensor sum = activation.masked_fill(activation.isneginf(), 0).sum(0, true, at::kDouble);
    sums[name] = sums.contains(name) ? sums[name] + sum : sum;
    return activation;
  };
  predict(model, sample, {{pattern, add}});
  for (auto& [name, sum] : sums) sum = (sum / sample.size()).to(at::kFloat);
  return sums;
}

/// `means`, cut to the length of `activation` and moved to its device.
at::Tensor means_like(const at::Tensor& activation, at::Tensor means, const std::string& name) {
  for (int64_t axis = 1; axis < activation.dim(); ++axis) {
    if (activation.size(axis) > means.size(axis)) {
      throw InputError("the mean of ", name, " is known for ", means.size(axis), " positions, but the input has ",
                       activation.size(axis));
    }
    means = means.narrow(axis, 0, activation.size(axis));
  }
  return means.to(activation.device());
}

/// The hook point that an action on attention requires, or null if the action applies at any hook point.
const char* required_point(Action action) {
  if (action == Action::bias || action == Action::forbid) return "attn.hook_attn_scores";
  return action == Action::uniform || action == Action::clamp ? "attn.hook_pattern" : nullptr;
}

AttentionEdit attention_edit_of(const Intervention& intervention, const Reach& reach, double least_offset,
                                const Inputs& inputs, int64_t heads, at::ScalarType type) {
  const c10::Device device = (inputs.tokens.defined() ? inputs.tokens : inputs.features).device();
  const int64_t length = inputs.length();
  const at::Tensor chosen = chosen_entries(intervention, {1, 2}, {1, heads, length, 1}, device);
  const auto related = [&] { return send(intervention.related_keys(inputs), device).unsqueeze(1); };
  if (intervention.action == Action::bias)
    return {.offsets = (chosen & related()).to(type) * (intervention.amount * intervention.strength)};

  const at::Tensor visible = visible_keys(inputs.attention_mask, reach, length, device);
  const at::Tensor keys = intervention.action == Action::uniform ? visible : related() & visible;
  if (intervention.action == Action::forbid) {  // a query that would be left with no key keeps them all
    const at::Tensor hidden = chosen & keys & (visible & ~keys).any(-1, true);
    return {.offsets = at::zeros_like(hidden, type)
                           .masked_fill_(hidden, std::max(std::log1p(-intervention.strength), least_offset))};
  }
  const at::Tensor counts = keys.sum(-1, true, type);
  const at::Tensor share = (chosen & (counts > 0)).to(type) * intervention.strength;
  return {.own_share = 1 - share, .given = share * keys / counts.clamp_min(1)};
}

Hook attention_hook(const Intervention& intervention, const Reach& reach, double least_offset) {
  const auto edit_for = [=](const Inputs& inputs, int64_t heads, at::ScalarType type) {
    return attention_edit_of(intervention, reach, least_offset, inputs, heads, type);
  };
  const auto function = [=](const at::Tensor& activation, const HookPoint& point) {
    const AttentionEdit edit = edit_for(point.inputs, activation.size(1), activation.scalar_type());
    return edit.edit_pattern(edit.edit_scores(activation));  // one of the two edits is a no-op
  };
  return {intervention.hook, function, edit_for};
}

Hook replacing_hook(const Intervention& intervention, const Reach& reach, const Activations& means) {
  const auto function = [=](const at::Tensor& activation, const HookPoint& point) {
    at::Tensor replaced = [&] {
      if (intervention.action == Action::zero) return at::zeros_like(activation);
      if (intervention.action == Action::scale) return activation * intervention.factor;
      if (intervention.action == Action::mean) return means_like(activation, means.at(point.name), point.name);
      const at::Tensor given = intervention.replacement(activation, point);
      if (given.sizes() != activation.sizes()) {
        throw InputError(point.name, " is ", activation.sizes(), ", but what is to replace it is ", given.sizes());
      }
      return given.to(activation.options());
    }();
    if (intervention.strength != 1)
      replaced = replaced * intervention.strength + activation * (1 - intervention.strength);
    at::Tensor chosen = chosen_entries(intervention, axes_of(point.name), activation.sizes(), activation.device());
    if (point.name.ends_with("hook_attn_scores")) {  // what a query may not see stays hidden
      chosen = chosen & visible_keys(point.inputs.attention_mask, reach, activation.size(-1), activation.device());
    }
    return at::where(chosen, replaced, activation);
  };
  return {intervention.hook, function};
}

Hook to_hook(const Intervention& intervention, const Model& model, const Inputs& sample, double least_offset) {
  check_intervention(intervention, model.architecture());
  const Action action = intervention.action;
  const bool needs_replacement = action == Action::graft || action == Action::custom;
  const bool needs_keys = required_point(action) != nullptr && action != Action::uniform;
  if ((needs_replacement && !intervention.replacement) || (needs_keys && !intervention.related_keys)) {
    throw InputError("the intervention on ", intervention.hook,
                     " needs a task, a donor or a registry; pass it through bound() first");
  }
  if (required_point(action) != nullptr) return attention_hook(intervention, reach_of(model), least_offset);
  return replacing_hook(intervention, reach_of(model),
                        action == Action::mean ? means_over(sample, model, intervention.hook) : Activations());
}

}  // namespace

void check_intervention(const Intervention& intervention, const Architecture& architecture) {
  const ModelSizes sizes = architecture.model_sizes();
  for (const std::string& name : matching_points(architecture, intervention.hook)) {
    if (const char* point = required_point(intervention.action); point != nullptr && !name.ends_with(point))
      throw InputError(to_json({intervention}).at(0).at("action"), " acts on ", point, ", not on ", name);
    if (!intervention.heads.empty() && !axes_of(name).head)
      throw InputError(name, " has no heads; attention's q, k, v, z, scores and pattern do");
    const bool is_shared = fits("*hook_[kv]", name) || fits("*hook_[kv]_input", name) || name.ends_with("hook_rot_k");
    const int64_t heads = is_shared ? sizes.key_heads.value_or(sizes.heads) : sizes.heads;
    for (const int64_t head : intervention.heads) {
      if (heads > 0) require_index(head, heads, "head");
    }
  }
}

Hooks to_hooks(const Interventions& interventions, const Model& model, const Inputs& sample) {
  // Several forbids may hide all keys of a query together. A finite offset then leaves the query those keys.
  const bool forbids_twice = std::ranges::count(interventions, Action::forbid, &Intervention::action) > 1;
  const double least_offset = forbids_twice ? -1e3 : -std::numeric_limits<double>::infinity();
  Hooks hooks;
  for (const Intervention& intervention : interventions)
    hooks.push_back(to_hook(intervention, model, sample, least_offset));
  return hooks;
}

Model under_interventions(const Model& model, const Interventions& interventions, const Inputs& sample) {
  return model.with_permanent_hooks(to_hooks(interventions, model.bare(), sample));
}

}  // namespace abrupt

#pragma once

#include <string>
#include <vector>

#include "abrupt/core/json.hpp"
#include "abrupt/model/model.hpp"

namespace abrupt {

/// `custom` is one of a registry's `actions`.
enum class Action { zero, mean, scale, uniform, bias, clamp, forbid, graft, custom };

/// An edit of activations that can be written as JSON.
struct Intervention {
  std::string hook;  ///< a pattern, as in `Hook`
  Action action = Action::zero;
  double factor = 1;                 ///< for `scale`
  std::vector<int64_t> heads{};      ///< empty: all
  std::vector<int64_t> positions{};  ///< of the query; empty: all
  std::string relation{};            ///< for `bias`, `clamp` and `forbid`: which keys of each query
  double amount = 0;                 ///< for `bias`
  std::string run{};                 ///< for `graft`, with `step`: the donor's checkpoint
  int64_t step = 0;
  std::string custom_action{};  ///< the name of a `custom` one

  int64_t from_step = 0;                ///< the first step at which it acts
  std::optional<int64_t> until_step{};  ///< the first at which it no longer does
  bool fade = false;                    ///< whether its strength falls linearly to 0 between the two

  // These are not written as JSON. `in_force` sets the first, and `bound` the others.
  double strength = 1;
  /// Where the relation holds: bool [batch or 1, query or 1, key].
  std::function<at::Tensor(const Inputs& inputs)> related_keys{};
  HookFunction replacement{};  ///< for `graft` and `custom`
};

using Interventions = std::vector<Intervention>;

/// Replaces activations by 0.
Intervention zero(std::string hook, std::vector<int64_t> heads = {});
/// Replaces activations by their mean over a fixed sample of sequences, position by position.
Intervention mean(std::string hook, std::vector<int64_t> heads = {});
/// Multiplies activations.
Intervention scale(std::string hook, double factor, std::vector<int64_t> heads = {});
/// Makes an attention pattern flat over the keys that each query may see.
Intervention uniform(std::string hook, std::vector<int64_t> heads = {});

Interventions parse_interventions(const Json& list);
Json to_json(const Interventions& interventions);

/// Those whose window holds `step`, each at its strength then.
Interventions in_force(Interventions interventions, int64_t step);

/// Refuses an intervention that does not suit the architecture's hook points and heads.
void check_intervention(const Intervention& intervention, const Architecture& architecture);

/// The hooks that carry out `interventions`. Means are those of the unedited model over `sample`. One that names a
/// relation, a donor or a custom action must have been through `bound`.
Hooks to_hooks(const Interventions& interventions, const Model& model, const Inputs& sample);

/// The model's weights with `interventions` as its permanent hooks, in place of any that it had.
Model under_interventions(const Model& model, const Interventions& interventions, const Inputs& sample);

}  // namespace abrupt

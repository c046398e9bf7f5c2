#include <ATen/core/grad_mode.h>

#include "bindings.hpp"
#include "optim/rules.hpp"
#include "optim/stochastic_rounding.hpp"
#include "recording.hpp"

// What a training loop of the user's own gets: a run folder, and the matrix rules that keep no state.

namespace abrupt::python {
namespace {

Json rule_options(const std::string& type, const Json& options) {
  Fields fields(options);
  built_in_rules().at(type).make(fields);
  return fields.finish();
}

/// The weights are on one device, and their gradients are contiguous fp32. With none, this only checks `options`.
/// `step` seeds the rounding of 16-bit weights.
void rule_step(const std::string& type, const Json& options, const std::vector<at::Tensor>& weights,
               const std::vector<at::Tensor>& gradients, double learning_rate, uint64_t step) {
  Fields fields(options);
  const std::unique_ptr<UpdateRule> rule = built_in_rules().at(type).make(fields);
  fields.finish();
  if (weights.empty()) return;

  const at::NoGradGuard no_gradients;
  // On a GPU the tuned path captures CUDA graphs, for which a rule that lives for one call has no use.
  const StepInfo info = {.learning_rate = learning_rate,
                         .kernels = weights.front().is_cpu() ? Kernels::tuned : Kernels::reference};
  std::vector<Slot> slots;
  for (size_t i = 0; i < weights.size(); ++i) {
    Slot slot;
    slot.gradient = gradients.at(i);
    if (is_narrow(weights[i])) {  // alone, so that only one copy in fp32 is held at a time
      slot.parameter.value = weights[i].to(at::kFloat);
      rule->update({&slot, 1}, info);
      round_stochastically(slot.parameter.value, weights[i], Random(0, "rounding", step, i));
    } else {
      slot.parameter.value = weights[i];
      slots.push_back(std::move(slot));
    }
  }
  rule->update(slots, info);
}

}  // namespace

void bind_own_loop(py::module_& module) {
  py::class_<Recording>(module, "Recording", py::module_local())
      .def(py::init<Path, Json, const Json&, const Json&, bool>())
      .def("write_row", &Recording::write_row)
      .def("checkpoint", &Recording::checkpoint, WithoutGil())
      .def("close", &Recording::close, WithoutGil());
  module.def("rule_options", rule_options);
  module.def("rule_step", rule_step, WithoutGil());
}

}  // namespace abrupt::python

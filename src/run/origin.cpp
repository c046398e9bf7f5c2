#include "run/origin.hpp"

#include "run/layout.hpp"

namespace abrupt {

Origin origin_of(const std::filesystem::path& folder, const Json& record) {
  if (exists(folder / run_folder::parameter_names)) return Origin::recorded;
  if (record.contains("/first_weights/quantized"_json_pointer)) return Origin::quantized;
  if (record.contains("/first_weights/imported/last_step"_json_pointer)) return Origin::series;
  return record.contains("/first_weights/imported"_json_pointer) ? Origin::imported : Origin::trained;
}

void require_task_and_model(const Run& run) {
  if (run.has_experiment()) return;
  throw InputError(run.folder(),
                   " was recorded from another training loop: it has metrics and weights, but no task or model; in "
                   "Python, give them with abrupt.Run(folder, module=..., data=...)");
}

void require_trained_here(const Run& run) {
  if (run.is_trained_here()) return;
  if (run.origin() == Origin::recorded)
    throw InputError(run.folder(),
                     " was recorded from another training loop, whose steps cannot be replayed or continued");
  if (run.origin() == Origin::quantized)
    throw InputError(run.folder(), " is quantized, so it can be measured but not trained");
  throw InputError(run.folder(),
                   " holds checkpoints that were trained elsewhere, with batches and an optimizer that it does not "
                   "have; to train on from one, import that folder alone");
}

}  // namespace abrupt

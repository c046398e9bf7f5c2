#include "analysis/weights/recorded.hpp"
#include "run/built_in_parts.hpp"

namespace abrupt {
namespace analysis {

/// Each is `Analysis NAME_analysis()`, in a file of its own.
std::map<std::string, Analysis> for_any_task() {
  std::map<std::string, Analysis> all;
#define ABRUPT_ADD(name)             \
  extern Analysis name##_analysis(); \
  all[#name] = name##_analysis()
  ABRUPT_ADD(ablation);
  ABRUPT_ADD(attention);
  ABRUPT_ADD(attribution);
  ABRUPT_ADD(circuit);
  ABRUPT_ADD(composition);
  ABRUPT_ADD(connectivity);
  ABRUPT_ADD(curvature);
  ABRUPT_ADD(direct_attribution);
  ABRUPT_ADD(embeddings);
  ABRUPT_ADD(fourier);
  ABRUPT_ADD(geometry);
  ABRUPT_ADD(gradient_noise);
  ABRUPT_ADD(learning_coefficient);
  ABRUPT_ADD(logit_lens);
  ABRUPT_ADD(loss_credit);
  ABRUPT_ADD(patching);
  ABRUPT_ADD(probes);
  ABRUPT_ADD(signatures);
  ABRUPT_ADD(trajectories);
  ABRUPT_ADD(transplant);
#undef ABRUPT_ADD
  return all;
}

}  // namespace analysis

void add_analyses(BuiltInParts& parts) {
  parts.analyses.merge(analysis::for_any_task());
  parts.model_loaders[Origin::recorded] = analysis::load_recorded;
}

}  // namespace abrupt

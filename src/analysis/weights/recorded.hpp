#pragma once

#include <map>
#include <string>

#include "abrupt/run/subject.hpp"
#include "io/safetensors.hpp"

/// What can be measured in a run that another training loop recorded, from its weights alone.
namespace abrupt::analysis {

/// A checkpoint's parameters, in fp32 on the CPU, as a model that has no forward pass.
Model recorded_model(const Run& run, int64_t step);

/// A checkpoint in the model of the experiment that the run was given. Its tensors may have any precision, and it may
/// hold more of them, such as a tied one under each of its names.
Model load_recorded(const Run& run, const SafetensorsFile& file, const Experiment& experiment, const Compute& compute);

/// The known analyses. All object but `geometry`, which keeps those of its measures that need no data.
std::map<std::string, Analysis> known_for_weights(const Registry& registry);

}  // namespace abrupt::analysis

#include "run/machine.hpp"

#include <torch/version.h>

#include "config/parts.hpp"
#include "core/device.hpp"
#include "core/ranks.hpp"
#include "ops/cpu/instruction_sets.hpp"

namespace abrupt {
namespace {

Precision fastest_precision(c10::Device device, Kernels kernels) {
  if (has_bf16(device)) return Precision::bf16;
  return device.is_cpu() && kernels == Kernels::tuned && ops::cpu::has_fast_int16() ? Precision::int16
                                                                                    : Precision::fp32;
}

}  // namespace

Experiment resolved(Experiment experiment, c10::Device device) {
  if (!experiment.threads) experiment.threads = available_cores();
  experiment.precision = compute_of(experiment, device).precision;
  return experiment;
}

Compute compute_of(const Experiment& experiment, c10::Device device) {
  return {device, experiment.precision.value_or(fastest_precision(device, experiment.kernels)), experiment.kernels};
}

int64_t rank_count() { return Ranks::joined() != nullptr ? Ranks::joined()->count() : 1; }

int64_t training_threads(const Experiment& resolved_experiment) {
  const int64_t threads = resolved_experiment.threads.value_or(1);
  return Ranks::joined() != nullptr ? std::min(threads, Ranks::joined()->cores()) : threads;
}

int64_t measuring_threads(const Experiment& experiment) {
  const int64_t cores = available_cores();
  return std::min(experiment.threads.value_or(cores), cores);
}

Json describe_machine(const Experiment& resolved_experiment, c10::Device device) {
  const Compute compute = compute_of(resolved_experiment, device);
  const std::string kernels = training_kernels(resolved_experiment, compute);
  const bool tuned = kernels != "reference" && kernels != "fused";
  Json machine = {{"abrupt_version", ABRUPT_VERSION},
                  {"libtorch_version", TORCH_VERSION},
                  {"device", device.str()},
                  {"hardware", hardware_name(device)},
                  {"threads", training_threads(resolved_experiment)},
                  {"ranks", rank_count()},
                  {"kernels", tuned ? "tuned" : kernels},
                  {"instruction_set", tuned ? Json(kernels) : Json()}};
  const std::shared_ptr<const Architecture> architecture = make_architecture(resolved_experiment);
  if (const std::string code = architecture->code_version(); !code.empty()) machine["model_code"] = code;
  machine.update(architecture->kernel_details(compute, make_task(resolved_experiment)->has_attention_mask()));
  return machine;
}

void warn_of_differences(const Run& run, const Experiment& resolved_experiment, c10::Device device, const Warn& warn) {
  Json record = read_record(run.folder()).machine;
  record.emplace("ranks", 1);  // unless it is there
  const Json machine = describe_machine(resolved_experiment, device);
  for (const auto& [key, value] : machine.items()) {
    if (record.value(key, Json()) == value) continue;
    warn(detail::concat(key, " was ", record.value(key, Json()), " and is now ", value,
                        ", so the run may not repeat bit for bit"));
  }
}

Record new_record(const History& history, c10::Device device, const Json& first_weights) {
  const Experiment& experiment = history.back().experiment;
  Record record = {.machine = describe_machine(experiment, device),
                   .first_weights = first_weights,
                   .floors = make_task(experiment)->info().floors};
  for (const Segment& segment : history) record.segments.push_back(to_stored(segment));
  return record;
}

c10::Device recorded_device(const Run& run, const Warn& warn) {
  const std::string name = read_record(run.folder()).device();
  if (is_device_name(name) && has_device(name)) return find_device(name);
  if (warn) warn(detail::concat(run.folder(), " was trained on ", name, ", which this machine lacks; using the CPU"));
  return c10::kCPU;
}

}  // namespace abrupt

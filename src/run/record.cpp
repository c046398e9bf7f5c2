#include "run/record.hpp"

#include <torch/version.h>

#include "core/device.hpp"
#include "ops/tuned.hpp"
#include "run/layout.hpp"

namespace abrupt {

Experiment settled(Experiment experiment, c10::Device device) {
  if (!experiment.threads) experiment.threads = available_cores();
  experiment.precision = compute_of(experiment, device).precision;
  return experiment;
}

Compute compute_of(const Experiment& experiment, c10::Device device) {
  const Precision best = has_bf16(device) ? Precision::bf16 : Precision::fp32;
  return {device, experiment.precision.value_or(best), experiment.kernels};
}

int64_t measuring_threads(const Experiment& experiment) {
  const int64_t cores = available_cores();
  return std::min(experiment.threads.value_or(cores), cores);
}

Json describe_machine(const Experiment& settled_experiment, c10::Device device) {
  const std::string kernels =
      ops::block_kernels(settled_experiment.model.block, compute_of(settled_experiment, device));
  const bool tuned = kernels != "reference" && kernels != "fused";
  return {{"abrupt_version", ABRUPT_VERSION},
          {"libtorch_version", TORCH_VERSION},
          {"device", device.str()},
          {"hardware", hardware_name(device)},
          {"threads", settled_experiment.threads.value_or(0)},
          {"kernels", tuned ? "tuned" : kernels},
          {"instruction_set", tuned ? Json(kernels) : Json()}};
}

Json new_record(const Experiment& settled_experiment, c10::Device device) {
  Json record = {{"format_version", run_folder::format_version}};
  record.update(describe_machine(settled_experiment, device));
  record["parent"] = nullptr;
  record["first_weights"] = {{"init_seed", settled_experiment.init_seed.value_or(settled_experiment.seed)}};
  record["floors"] = Json::array();
  for (const auto& [name, metric, value] : make_task(settled_experiment)->info().floors) {
    record["floors"].push_back({{"name", name}, {"metric", metric}, {"value", value}});
  }
  record["stretches"] = Json::array({{{"from_step", 0}, {"config", to_json(settled_experiment)}}});
  return record;
}

c10::Device recorded_device(const Run& run, const Warn& warn) {
  const std::string name = run.record().at("device");
  if (is_device_name(name) && has_device(name)) return find_device(name);
  if (warn) warn(detail::concat(run.folder(), " was trained on ", name, ", which this machine lacks; using the CPU"));
  return c10::kCPU;
}

}  // namespace abrupt

#include "run/record.hpp"

#include <torch/version.h>

#include "core/device.hpp"
#include "core/ranks.hpp"
#include "io/json_files.hpp"
#include "ops/cuda/block.hpp"
#include "ops/tuned.hpp"
#include "run/layout.hpp"

namespace abrupt {

Experiment resolved(Experiment experiment, c10::Device device) {
  if (!experiment.threads) experiment.threads = available_cores();
  experiment.precision = compute_of(experiment, device).precision;
  return experiment;
}

Compute compute_of(const Experiment& experiment, c10::Device device) {
  const Precision best = has_bf16(device) ? Precision::bf16 : Precision::fp32;
  return {device, experiment.precision.value_or(best), experiment.kernels};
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
  const ModelOptions& model = resolved_experiment.model;
  const Compute compute = compute_of(resolved_experiment, device);
  const std::string kernels = ops::block_kernels(model.block, compute);
  const bool tuned = kernels != "reference" && kernels != "fused";
  Json machine = {{"abrupt_version", ABRUPT_VERSION},
                  {"libtorch_version", TORCH_VERSION},
                  {"device", device.str()},
                  {"hardware", hardware_name(device)},
                  {"threads", training_threads(resolved_experiment)},
                  {"ranks", rank_count()},
                  {"kernels", tuned ? "tuned" : kernels},
                  {"instruction_set", tuned ? Json(kernels) : Json()}};
  if (kernels == "fused") {
    const int64_t positions = make_task(resolved_experiment)->info().dimensions.positions;
    const auto attention = ops::cuda::choose_attention(model.block, model.width, positions, compute);
    machine["attention"] = std::array{"kernel", "definition", "libtorch"}.at(static_cast<size_t>(attention));
  }
  return machine;
}

void warn_of_differences(const Run& run, const Experiment& resolved_experiment, c10::Device device, const Warn& warn) {
  Json record = run.record();
  record.emplace("ranks", 1);  // unless it is there
  const Json machine = describe_machine(resolved_experiment, device);
  for (const auto& [key, value] : machine.items()) {
    if (record.value(key, Json()) == value) continue;
    warn(detail::concat(key, " was ", record.value(key, Json()), " and is now ", value,
                        ", so the run may not repeat bit for bit"));
  }
}

Json new_record(const History& history, c10::Device device, const Json& first_weights) {
  const Experiment& resolved_experiment = history.back().experiment;
  Json record = {{"format_version", run_folder::format_version}};
  record.update(describe_machine(resolved_experiment, device));
  record["parent"] = nullptr;
  record["first_weights"] = first_weights;
  record["floors"] = Json::array();
  for (const auto& [name, metric, value] : make_task(resolved_experiment)->info().floors) {
    record["floors"].push_back({{"name", name}, {"metric", metric}, {"value", value}});
  }
  for (const Segment& segment : history) record["stretches"].push_back(to_json(segment));
  return record;
}

void record_memory(const Run& run, Json memory) {
  Json record = run.record();
  const Json before = record.value("memory", Json());
  Json& peak = memory.at("peak_memory_bytes");
  if (before.contains("peak_memory_bytes")) peak = std::max(peak, before.at("peak_memory_bytes"));
  if (memory == before) return;
  record["memory"] = std::move(memory);
  write_json(run.folder() / run_folder::record, record);
}

c10::Device recorded_device(const Run& run, const Warn& warn) {
  const std::string name = run.record().at("device");
  if (is_device_name(name) && has_device(name)) return find_device(name);
  if (warn) warn(detail::concat(run.folder(), " was trained on ", name, ", which this machine lacks; using the CPU"));
  return c10::kCPU;
}

}  // namespace abrupt

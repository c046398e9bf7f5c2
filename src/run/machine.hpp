#pragma once

#include "abrupt/run/run.hpp"
#include "run/history.hpp"

namespace abrupt {

/// The experiment with its `threads` and `precision` chosen for this machine, if it left them open.
Experiment resolved(Experiment experiment, c10::Device device);

Compute compute_of(const Experiment& experiment, c10::Device device);

/// How many processes share this thread's training.
int64_t rank_count();

/// The threads to train with: the config's, as far as each rank has cores for them.
int64_t training_threads(const Experiment& resolved_experiment);

/// The threads to measure a run with: those that it trained on, as far as this machine has them.
int64_t measuring_threads(const Experiment& experiment);

/// What decides a run's bits beside its config: versions, device, hardware, threads, ranks and the kernels.
Json describe_machine(const Experiment& resolved_experiment, c10::Device device);

/// Warns of each way in which this machine differs from the one that trained the run.
void warn_of_differences(const Run& run, const Experiment& resolved_experiment, c10::Device device, const Warn& warn);

/// The run.json of a new run.
Record new_record(const History& history, c10::Device device, const Json& first_weights);

/// The device that the run was trained on, or the CPU with a warning if this machine lacks it.
c10::Device recorded_device(const Run& run, const Warn& warn);

}  // namespace abrupt

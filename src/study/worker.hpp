#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/train/train.hpp"

namespace abrupt {

/// The arguments that this process was started with.
std::vector<std::string> process_arguments();

/// While it lives, workers start afresh, as `serve_sweep_workers` says. In such a worker the constructor never returns.
class FreshWorkers {
 public:
  explicit FreshWorkers(const Registry& registry);
  ~FreshWorkers();
  FreshWorkers(const FreshWorkers&) = delete;
  FreshWorkers& operator=(const FreshWorkers&) = delete;

 private:
  std::optional<std::vector<std::string>> previous_;
};

/// A child process that answers one request of `cell_runs.hpp` after another, and never outlives its parent. It leaves
/// Ctrl-C and the like to the parent.
class Worker {
 public:
  /// `registry` is for a worker that is forked. A fresh one makes its own.
  explicit Worker(const Registry& registry);
  /// Kills it.
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  void ask(const Json& request);
  /// Makes its monitor's `should_stop` true. It ends after its answer.
  void stop();

  /// The answer, if it has come. Throws what the work threw, or an `Error` if the process died; the worker is then of
  /// no further use.
  std::optional<Json> answer(const Warn& warn);
  /// The share of its run's steps that are done.
  double progress() const { return progress_; }

  /// Returns once one of `workers` has news, or after a tenth of a second.
  static void wait_for(const std::vector<const Worker*>& workers);

 private:
  std::string cause_of_death();

  pid_t process_ = 0;
  int socket_ = -1;
  std::string unread_;
  double progress_ = 0;
};

}  // namespace abrupt

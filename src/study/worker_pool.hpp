#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "abrupt/study/sweep.hpp"
#include "study/cell.hpp"
#include "study/study_folder.hpp"
#include "study/worker.hpp"

namespace abrupt {

/// The workers of one process. They take the runs that no other process has claimed, in order. A worker trains one run
/// after another, as starting one on a GPU takes seconds, and is replaced only after a crash.
class WorkerPool {
 public:
  /// What to ask of the worker of a job, for it to train a run and answer with its status.
  using Request = std::function<Json(const Trial& trial, int64_t job)>;

  /// If it `waits`, it stays until the runs of other processes have ended too, and takes over those that they leave.
  WorkerPool(std::filesystem::path study, const std::vector<Trial>& trials, int64_t jobs, bool waits, Request request,
             const Registry& registry, const SweepOptions& options);

  /// Returns once no run is left, or all have stopped, with the runs that it trained.
  std::vector<const Trial*> work();

 private:
  struct Job {
    std::unique_ptr<Worker> worker;
    std::vector<const Trial*> trials;  ///< several are trained together
  };

  const Trial* claim_next();
  std::vector<const Trial*> claim_share(size_t idle_jobs);
  bool has_ended(const Trial& trial) const;
  void hand_out();
  void collect(Job& job);
  void settle(const Trial& trial, const Json& answer);
  bool listen();
  void warn(const Trial& trial, const std::string& message) const;

  std::filesystem::path study_;
  const std::vector<Trial>& trials_;
  bool waits_;
  Request request_;
  const Registry& registry_;
  const SweepOptions& options_;
  study_folder::Claims claims_;
  std::deque<const Trial*> queue_;
  std::vector<const Trial*> elsewhere_, trained_;
  std::map<const Trial*, std::filesystem::file_time_type> old_crashes_;  ///< to be tried again, once among all ranks
  std::vector<Job> jobs_;
  int64_t ended_ = 0;
};

}  // namespace abrupt

#include "study/worker_pool.hpp"

#include <chrono>

#include "io/files.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

using study_folder::crash_note;
using study_folder::status_of;

constexpr auto time_to_save = std::chrono::seconds(15);

/// The earliest of all times if there is no such file.
fs::file_time_type written_at(const fs::path& file) {
  std::error_code missing;
  return last_write_time(file, missing);
}

}  // namespace

WorkerPool::WorkerPool(fs::path study, const std::vector<Trial>& trials, int64_t jobs, bool waits, Request request,
                       const Registry& registry, const SweepOptions& options)
    : study_(std::move(study)),
      trials_(trials),
      waits_(waits),
      request_(std::move(request)),
      registry_(registry),
      options_(options),
      claims_(study_),
      jobs_(jobs) {
  for (const Trial& trial : trials_) {
    const TrialStatus status = status_of(study_, trial.name);
    if (status == TrialStatus::crashed) old_crashes_[&trial] = written_at(crash_note(study_, trial.name));
    if (is_settled(status)) {
      ++ended_;
    } else {
      queue_.push_back(&trial);
    }
  }
}

std::vector<const Trial*> WorkerPool::work() {
  while (!(options_.should_stop && options_.should_stop())) {
    hand_out();
    if (!listen() && queue_.empty()) return trained_;
  }
  queue_.clear();
  for (const Job& job : jobs_) {
    if (job.worker) job.worker->stop();
  }
  const auto deadline = std::chrono::steady_clock::now() + time_to_save;
  while (listen() && std::chrono::steady_clock::now() < deadline) {
  }
  for (const Job& job : jobs_) {
    if (job.trial != nullptr) warn(*job.trial, "it did not stop in time, and will go on from its last checkpoint");
  }
  jobs_.clear();
  return trained_;
}

bool WorkerPool::has_ended(const Trial& trial) const {
  const TrialStatus status = status_of(study_, trial.name);
  if (status != TrialStatus::crashed) return is_settled(status);
  const auto old = old_crashes_.find(&trial);
  return old == old_crashes_.end() || old->second != written_at(crash_note(study_, trial.name));
}

const Trial* WorkerPool::claim_next() {
  while (!queue_.empty()) {
    const Trial* trial = queue_.front();
    queue_.pop_front();
    if (!claims_.take(trial->name)) {
      if (waits_) elsewhere_.push_back(trial);
      continue;
    }
    if (!has_ended(*trial)) return trial;
    claims_.release(trial->name);
    ++ended_;
  }
  return nullptr;
}

void WorkerPool::hand_out() {
  for (size_t number = 0; number < jobs_.size(); ++number) {
    Job& job = jobs_[number];
    if (job.trial != nullptr) continue;
    job.trial = claim_next();
    if (job.trial == nullptr) {
      job.worker.reset();  // its memory is of use to the others
      continue;
    }
    fs::remove(crash_note(study_, job.trial->name));
    if (!job.worker) job.worker = std::make_unique<Worker>(registry_);
    job.worker->ask(request_(*job.trial, static_cast<int64_t>(number)));
  }
  queue_.insert(queue_.begin(), elsewhere_.begin(), elsewhere_.end());
  elsewhere_.clear();
}

void WorkerPool::collect(Job& job) {
  const Trial& trial = *job.trial;
  TrialStatus status = TrialStatus::crashed;
  try {
    const std::optional<Json> answer = job.worker->answer([&](const std::string& message) { warn(trial, message); });
    if (!answer) return;
    status = answer->get<TrialStatus>();
    if (status == TrialStatus::diverged) warn(trial, "it diverged");
  } catch (const Error& error) {
    job.worker.reset();  // an error may leave a GPU's context unusable
    warn(trial, std::string("it failed: ") + error.what());
    write_file(crash_note(study_, trial.name), std::string(error.what()) + "\n");
  }
  if (status != TrialStatus::interrupted) ++ended_;
  claims_.release(trial.name);
  trained_.push_back(std::exchange(job.trial, nullptr));
}

/// Waits a moment for news, and passes it on. False if no worker had a run.
bool WorkerPool::listen() {
  std::vector<const Worker*> busy;
  SweepProgress progress = {ended_, static_cast<int64_t>(trials_.size()), {}};
  for (const Job& job : jobs_) {
    if (job.trial != nullptr) progress.running.push_back(busy.emplace_back(job.worker.get())->progress());
  }
  if (options_.on_progress) options_.on_progress(progress);
  if (!busy.empty() || !queue_.empty()) Worker::wait_for(busy);
  for (Job& job : jobs_) {
    if (job.trial != nullptr) collect(job);
  }
  return !busy.empty();
}

void WorkerPool::warn(const Trial& trial, const std::string& message) const {
  if (options_.on_warning) options_.on_warning(trial.name + ": " + message);
}

}  // namespace abrupt

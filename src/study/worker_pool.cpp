#include "study/worker_pool.hpp"

#include <chrono>

#include "io/files.hpp"
#include "study/cell_runs.hpp"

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
    for (const Trial* trial : job.trials)
      warn(*trial, "it did not stop in time, and will go on from its last checkpoint");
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

/// One job's share of the runs that are left, up to `together`.
std::vector<const Trial*> WorkerPool::claim_share(size_t idle_jobs) {
  const size_t size = std::min<size_t>(options_.together, (queue_.size() + idle_jobs - 1) / idle_jobs);
  std::vector<const Trial*> share;
  while (share.size() < size) {
    const Trial* trial = claim_next();
    if (trial == nullptr) break;
    share.push_back(trial);
  }
  return share;
}

void WorkerPool::hand_out() {
  for (size_t number = 0; number < jobs_.size(); ++number) {
    Job& job = jobs_[number];
    if (!job.trials.empty()) continue;
    job.trials = claim_share(std::ranges::count_if(jobs_, [](const Job& other) { return other.trials.empty(); }));
    if (job.trials.empty()) {
      job.worker.reset();  // its memory is of use to the others
      continue;
    }
    std::vector<Json> requests;
    for (const Trial* trial : job.trials) {
      fs::remove(crash_note(study_, trial->name));
      requests.push_back(request_(*trial, static_cast<int64_t>(number)));
    }
    if (!job.worker) job.worker = std::make_unique<Worker>(registry_);
    job.worker->ask(requests.size() == 1 ? requests.front() : together_request(requests));
  }
  queue_.insert(queue_.begin(), elsewhere_.begin(), elsewhere_.end());
  elsewhere_.clear();
}

void WorkerPool::collect(Job& job) {
  std::optional<Json> answer;
  try {
    answer = job.worker->answer([&](const std::string& message) {
      warn(*job.trials.front(), (job.trials.size() > 1 ? "in it or a run trained with it, " : "") + message);
    });
  } catch (const Error& error) {
    answer = Json{{"error", error.what()}};
  }
  if (!answer) return;
  const std::vector<const Trial*> trials = std::exchange(job.trials, {});
  if (trials.size() > 1) job.worker.reset();  // LibTorch would keep the memory of each run's stream for that stream
  for (size_t i = 0; i < trials.size(); ++i) {
    const Json& own = answer->is_array() ? answer->at(i) : *answer;
    if (own.is_object()) job.worker.reset();  // an error may leave a GPU's context unusable
    settle(*trials[i], own);
  }
}

void WorkerPool::settle(const Trial& trial, const Json& answer) {
  const TrialStatus status = answer.is_object() ? TrialStatus::crashed : answer.get<TrialStatus>();
  if (status == TrialStatus::diverged) warn(trial, "it diverged");
  if (status == TrialStatus::crashed) {
    const auto error = answer.at("error").get<std::string>();
    warn(trial, "it failed: " + error);
    write_file(crash_note(study_, trial.name), error + "\n");
  }
  if (status != TrialStatus::interrupted) ++ended_;
  claims_.release(trial.name);
  trained_.push_back(&trial);
}

/// Waits a moment for news, and passes it on. False if no worker had a run.
bool WorkerPool::listen() {
  std::vector<const Worker*> busy;
  Progress progress = {ended_, static_cast<int64_t>(trials_.size())};
  for (const Job& job : jobs_) {
    if (job.trials.empty()) continue;
    progress.running.insert(progress.running.end(), job.trials.size(), busy.emplace_back(job.worker.get())->progress());
  }
  if (options_.on_progress) options_.on_progress(progress);
  if (!busy.empty() || !queue_.empty()) Worker::wait_for(busy);
  for (Job& job : jobs_) {
    if (!job.trials.empty()) collect(job);
  }
  return !busy.empty();
}

void WorkerPool::warn(const Trial& trial, const std::string& message) const {
  if (options_.on_warning) options_.on_warning(trial.name + ": " + message);
}

}  // namespace abrupt

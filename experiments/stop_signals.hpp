#pragma once

#include <atomic>
#include <csignal>
#include <map>

namespace abrupt::command {

/// While it lives, Ctrl-C, SIGTERM, SIGUSR1 and a hang-up ask the work at hand to save and stop, and a closed pipe does
/// not end it. Schedulers and wrappers often send a signal more than once, so a second one changes nothing.
class StopSignals {
 public:
  StopSignals() {
    received_ = false;
    for (const int number : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) {
      previous_[number] = std::signal(number, [](int) { received_ = true; });
    }
    if (previous_[SIGHUP] == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // under nohup
    previous_[SIGPIPE] = std::signal(SIGPIPE, SIG_IGN);
  }
  ~StopSignals() {
    for (const auto& [number, handler] : previous_) std::signal(number, handler);
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static bool received() { return received_; }

 private:
  static inline std::atomic<bool> received_;  // NOLINT(readability-identifier-naming)
  std::map<int, void (*)(int)> previous_;
};

}  // namespace abrupt::command

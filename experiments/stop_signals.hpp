#pragma once

#include <atomic>
#include <csignal>
#include <map>

namespace abrupt::command {

/// While it lives, Ctrl-C, SIGTERM and SIGUSR1 ask the work at hand to save and stop. Schedulers and wrappers often
/// send a signal more than once, so a second one changes nothing.
class StopSignals {
 public:
  StopSignals() {
    received_ = false;
    for (auto& [number, handler] : previous_) handler = std::signal(number, [](int) { received_ = true; });
  }
  ~StopSignals() {
    for (const auto& [number, handler] : previous_) std::signal(number, handler);
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static bool received() { return received_; }

 private:
  static inline std::atomic<bool> received_;  // NOLINT(readability-identifier-naming)
  std::map<int, void (*)(int)> previous_ = {{SIGINT, nullptr}, {SIGTERM, nullptr}, {SIGUSR1, nullptr}};
};

}  // namespace abrupt::command

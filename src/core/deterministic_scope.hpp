#pragma once

#include <ATen/Context.h>

#include <mutex>

namespace abrupt {

/// While it lives, LibTorch chooses algorithms that repeat bit for bit. The setting belongs to the process, so the
/// first scope of any thread makes it, and the last one puts the caller's back.
class DeterministicScope {
 public:
  DeterministicScope() {
    const std::lock_guard lock(mutex);
    if (scopes++ == 0) callers_settings = exchange({.on = true, .only_warns = false, .fills_new_tensors = false});
  }
  ~DeterministicScope() {
    const std::lock_guard lock(mutex);
    if (--scopes == 0) exchange(callers_settings);
  }
  DeterministicScope(const DeterministicScope&) = delete;
  DeterministicScope& operator=(const DeterministicScope&) = delete;

 private:
  struct Settings {
    bool on, only_warns, fills_new_tensors;
  };

  static Settings exchange(Settings settings) {
    at::Context& context = at::globalContext();
    const Settings old = {context.deterministicAlgorithms(), context.deterministicAlgorithmsWarnOnly(),
                          context.deterministicFillUninitializedMemory()};
    context.setDeterministicAlgorithms(settings.on, settings.only_warns);
    context.setDeterministicFillUninitializedMemory(settings.fills_new_tensors);
    return old;
  }

  static inline std::mutex mutex;
  static inline int scopes = 0;
  static inline Settings callers_settings = {};
};

}  // namespace abrupt

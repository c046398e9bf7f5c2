#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "abrupt/core/error.hpp"

namespace abrupt::test {

/// Whether `work` throws an `InputError` whose message holds `words`.
inline testing::AssertionResult refuses(const std::function<void()>& work, const std::string& words) {
  try {
    work();
  } catch (const InputError& error) {
    if (std::string(error.what()).find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "refused with: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was refused";
}

}  // namespace abrupt::test

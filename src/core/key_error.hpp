#pragma once

#include <string>
#include <utility>

#include "abrupt/core/error.hpp"

namespace abrupt {

/// A refusal of what a config holds under one key.
class KeyError : public InputError {
 public:
  template <class... Parts>
  explicit KeyError(std::string path, const Parts&... message) : InputError(message...), path_(std::move(path)) {}

  /// Such as `optimizer.learning_rate` or `train.freeze[2]`.
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace abrupt

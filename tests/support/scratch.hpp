#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "abrupt/core/error.hpp"

namespace abrupt::test {

/// A temporary folder that is removed with all that it holds.
class Scratch {
 public:
  Scratch() {
    if (mkdtemp(path_.data()) == nullptr) throw Error("cannot create ", path_);
  }
  ~Scratch() { std::filesystem::remove_all(path_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::filesystem::path operator/(const std::string& name) const { return std::filesystem::path(path_) / name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "abrupt-XXXXXX";
};

}  // namespace abrupt::test

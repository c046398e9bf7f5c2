#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace abrupt::logs {

/// A file to read, and what its runs are called.
struct Source {
  std::filesystem::path path;
  std::string name;
  bool is_one_of_several = false;          ///< then `name` also goes before the names that the file itself gives
  std::string metric{};                    ///< the name of the file's one curve, if its folder settles that
  std::string tag_prefix{}, tag_suffix{};  ///< for the tags of a folder that holds a part of a run's events
};

/// Whether the path is a file, or a folder with logs in it.
bool holds_log(const std::filesystem::path& path);

/// The files that paths stand for. A folder stands for its `metrics.jsonl`, else for the logs of TensorBoard,
/// Lightning and MLflow in and under it, in the order in which they were written. The files of one run have one name.
std::vector<Source> sources_of(const std::vector<std::filesystem::path>& paths);

}  // namespace abrupt::logs

#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/safetensors.hpp"

namespace abrupt {

/// The tensors of a Hugging Face folder: those of `model.safetensors`, or of the shards that its index names.
class TensorFolder {
 public:
  /// Refuses a file that is missing or cut short, and an index that disagrees with its shards.
  explicit TensorFolder(std::filesystem::path folder);

  /// Why a folder has no such files, if it has none.
  static std::optional<std::string> lack_in(const std::filesystem::path& folder);

  /// The names of its files, the index among them.
  const std::vector<std::string>& files() const { return files_; }
  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return file_by_name_.contains(name); }
  const SafetensorsFile& file_of(const std::string& name) const { return open_.at(file_by_name_.at(name)); }
  at::Tensor read(const std::string& name) const { return file_of(name).read(name); }

  static constexpr const char* single_file = "model.safetensors";

 private:
  void add_file(const std::string& file);
  void add_shards();

  std::filesystem::path folder_;
  std::vector<std::string> files_;
  std::map<std::string, SafetensorsFile> open_;
  std::map<std::string, std::string> file_by_name_;
};

}  // namespace abrupt

#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"
#include "abrupt/core/error.hpp"
#include "core/key_error.hpp"

namespace abrupt {

/// What a file holds, without its `extends`.
struct Layer {
  std::filesystem::path file;  ///< empty for the object at which the chain starts
  Json object;
};

/// The files that `object` extends, the farthest first, and then the object itself. It stands in `folder`.
std::vector<Layer> layers_of(Json object, const std::filesystem::path& folder);

/// A config that is put together from files and overrides, and has yet to be checked. Where a change replaces a `type`,
/// the keys that stood beside it are dropped if the new type lacks them. A new optimizer or whitening starts from its
/// own defaults, and keeps only what an override has set by name.
class RawConfig {
 public:
  /// `config` over the files that it extends. It stands in `folder`.
  explicit RawConfig(const Json& config, const std::filesystem::path& folder = {});

  void set(const Overrides& overrides);

  const Json& json() const { return config_; }
  Fields fields() const { return Fields(config_, "", droppable_); }
  /// Throws `error` again, with the extended file in front if the key that it speaks of came from one.
  [[noreturn]] void blame(const KeyError& error) const;

  /// All that it holds, for another process.
  Json state() const;
  static RawConfig from_state(const Json& state);

 private:
  void merge(Json& place, const Json& changes, const std::string& path, const std::filesystem::path& file);
  /// Drops the keys of the object at `path` that were chosen for another value of its `key` than `value`.
  void drop_dependents(const std::string& path, const std::string& key, const Json& value);
  void let_go(const Json& object, const std::string& path);
  void replaced(const std::string& path, const std::filesystem::path& file);

  Json config_;
  std::set<std::string> droppable_;
  std::set<std::string> overridden_;                      ///< the paths that overrides have set
  std::map<std::string, std::filesystem::path> origins_;  ///< of each value that was given whole
};

Experiment parse_raw_config(const RawConfig& raw, const Registry& registry);

}  // namespace abrupt

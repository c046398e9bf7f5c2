#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "abrupt/core/error.hpp"

namespace abrupt {

/// A file opened for reading bytes. Refuses one that cannot be read.
std::ifstream open_input(const std::filesystem::path& path);

/// A whole file. Refuses one that cannot be read, or is longer than `limit` bytes.
std::string read_file(const std::filesystem::path& path, size_t limit);

/// A file being written. Every failure, a full disk too, throws and names the file.
class OutputFile {
 public:
  enum class Mode { replace, append };

  OutputFile(std::filesystem::path path, Mode mode);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  /// Returns once all that was written is on the disk.
  void sync();

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// A file or folder that is built beside its place and moved there whole by `commit`. Uncommitted, it is removed.
class Staged {
 public:
  /// Several processes may stage one file at once, and the last to commit wins. A folder has one writer.
  enum class Kind { file, folder };

  explicit Staged(const std::filesystem::path& destination, Kind kind = Kind::file);
  ~Staged();
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;

  const std::filesystem::path& path() const { return path_; }
  void commit();

  static constexpr const char* suffix = ".abrupt.partial";

 private:
  std::filesystem::path destination_;
  std::filesystem::path path_;
  int lock_ = -1;  // on a staged file
};

/// Replaces a file, so that a crash leaves the old one or the new one. Creates its folder.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Writes a synced copy of a file. Unlike `std::filesystem::copy_file`, it does not pass on that one is read-only.
void write_copy(const std::filesystem::path& source, const std::filesystem::path& destination);

/// Creates a folder and its parents. Refuses a place where that cannot be done.
void create_folder(const std::filesystem::path& path);

/// Whether that `errno` of a call that locks says that the file system has no locks, as Lustre may not.
bool means_no_locks(int error);

/// Keeps other processes out of a folder until it is destroyed, or its process dies. Where the file system has no locks
/// it only warns.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder, const Warn& warn = {});
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  static constexpr const char* file_name = ".lock";

 private:
  int descriptor_;
};

}  // namespace abrupt

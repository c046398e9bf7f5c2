#include "io/files.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <sys/stat.h>
#include <array>
#include <cerrno>
#include <map>
#include <mutex>
#include <system_error>

#include "abrupt/core/error.hpp"
#include "core/launcher.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

std::string last_error() { return std::generic_category().message(errno); }

int open_file(const fs::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor >= 0) return descriptor;
  if (errno == ENOSPC || errno == EDQUOT) throw Error("cannot write ", path, ": ", last_error());
  throw InputError("cannot write ", path, ": ", last_error());
}

/// Makes the names in a folder durable. Some file systems cannot, and need not.
void sync_folder(const fs::path& folder) {
  const int descriptor = open_file(folder, O_RDONLY | O_DIRECTORY);
  fsync(descriptor);
  close(descriptor);
}

/// Opens a file, created if need be, and locks it. Returns −1 if another writer has it, or has just moved it away.
int claim_file(const fs::path& path) {
  const int descriptor = open_file(path, O_WRONLY | O_CREAT);
  const bool is_ours = flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  struct stat opened{}, named{};
  if (is_ours && fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino)
    return descriptor;
  close(descriptor);
  return -1;
}

/// The descriptors of this process's folder locks. A forked child, such as a DataLoader's worker, closes its copies,
/// which would keep the folders locked for as long as it lives.
struct HeldLocks {
  std::mutex mutex;
  std::map<const FolderLock*, int> descriptors;

  static HeldLocks& get() {
    static HeldLocks& locks = *[] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().close_in_child(); });
      return new HeldLocks();  // never destroyed, since a lock may outlive the static objects
    }();
    return locks;
  }

  void close_in_child() {
    for (const auto& [lock, descriptor] : descriptors) close(descriptor);
    descriptors.clear();
    mutex.unlock();
  }
};

}  // namespace

std::ifstream open_input(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot read ", path, ": ", last_error());
  if (fs::is_directory(path)) throw InputError("cannot read ", path, ": it is a folder");
  return file;
}

std::string read_file(const fs::path& path, size_t limit) {
  std::ifstream file = open_input(path);
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  while (file.read(piece.data(), piece.size()).gcount() > 0) {
    bytes.append(piece.data(), file.gcount());
    if (bytes.size() > limit) throw InputError(path, " is longer than the limit of ", limit, " bytes");
  }
  return bytes;
}

OutputFile::OutputFile(fs::path path, Mode mode)
    : path_(std::move(path)),
      descriptor_(open_file(path_, O_WRONLY | O_CREAT | (mode == Mode::append ? O_APPEND : O_TRUNC))) {}

OutputFile::~OutputFile() { close(descriptor_); }

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw Error("cannot write ", path_, ": ", last_error());
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void OutputFile::sync() {
  if (fsync(descriptor_) != 0) throw Error("cannot write ", path_, ": ", last_error());
}

Staged::Staged(const fs::path& destination, Kind kind) : destination_(fs::weakly_canonical(fs::absolute(destination))) {
  if (!destination_.has_filename()) destination_ = destination_.parent_path();
  if (fs::is_other(destination_)) throw InputError("cannot write ", destination, ": it is not a regular file");
  create_folder(destination_.parent_path());
  // The first free name, so that what a crash left is used again and does not pile up.
  for (int attempt = 0; lock_ < 0; ++attempt) {
    const std::string number = attempt > 0 ? "." + std::to_string(attempt) : "";
    path_ = destination_.parent_path() / ("." + destination_.filename().string() + number + suffix);
    if (kind == Kind::folder) {
      fs::remove_all(path_);
      return;
    }
    lock_ = claim_file(path_);
  }
}

Staged::~Staged() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
  if (lock_ >= 0) close(lock_);
}

void Staged::commit() {
  if (fs::is_directory(path_)) {
    sync_folder(path_);
  } else if (fs::is_directory(destination_)) {
    throw InputError("cannot write ", destination_, ": it is a folder");
  }
  fs::rename(path_, destination_);
  path_.clear();  // the name is free for another writer
  sync_folder(destination_.parent_path());
}

void write_file(const fs::path& path, std::string_view bytes) {
  Staged staged(path);
  OutputFile file(staged.path(), OutputFile::Mode::replace);
  file.write(bytes);
  file.sync();
  staged.commit();
}

void write_copy(const fs::path& source, const fs::path& destination) {
  std::ifstream input = open_input(source);
  OutputFile output(destination, OutputFile::Mode::replace);
  std::array<char, 1 << 16> piece{};
  while (input.read(piece.data(), piece.size()).gcount() > 0) {
    output.write({piece.data(), static_cast<size_t>(input.gcount())});
  }
  output.sync();
}

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error == std::errc::no_space_on_device) throw Error("cannot create the folder ", path, ": ", error.message());
  if (error) throw InputError("cannot create the folder ", path, ": ", error.message());
}

bool means_no_locks(int error) { return error == ENOSYS || error == ENOLCK || error == EOPNOTSUPP; }

FolderLock::FolderLock(const fs::path& folder, const Warn& warn)
    : descriptor_(open_file(folder / file_name, O_RDWR | O_CREAT)) {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    const std::lock_guard guard(HeldLocks::get().mutex);
    HeldLocks::get().descriptors[this] = descriptor_;
    return;
  }
  const int error = errno;
  close(descriptor_);
  if (error == EWOULDBLOCK) throw InputError("another process is working in ", folder, advice_for_launched_copies());
  if (!means_no_locks(error)) throw Error("cannot lock ", folder, ": ", std::generic_category().message(error));
  if (warn) warn(detail::concat("the file system of ", folder, " has no locks, so start no other process in it"));
}

FolderLock::~FolderLock() {
  const std::lock_guard guard(HeldLocks::get().mutex);
  if (HeldLocks::get().descriptors.erase(this) == 0) return;
  flock(descriptor_, LOCK_UN);  // a child that was just forked may not have closed its copy yet
  close(descriptor_);
}

}  // namespace abrupt

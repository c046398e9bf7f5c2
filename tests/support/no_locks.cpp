// Preloaded into a process, this makes every file system answer as Lustre does when it is mounted without locks.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace {

int unsupported() {
  errno = ENOSYS;
  return -1;
}

}  // namespace

int refuse_flock(int descriptor, int operation) asm("flock");
int refuse_flock(int /*descriptor*/, int /*operation*/) { return unsupported(); }

int refuse_ranges(int descriptor, int command, void* argument) asm("fcntl");
int refuse_ranges(int descriptor, int command, void* argument) {
  if (command == F_SETLK || command == F_SETLKW) return unsupported();
  return static_cast<int>(syscall(SYS_fcntl, descriptor, command, argument));
}

#include "core/mpi.hpp"

#include "abrupt/core/error.hpp"
#include "core/launcher.hpp"

#ifdef ABRUPT_MPI_LIBRARY
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>

// Linked, MPI would load twenty libraries into every process, and some of them install signal handlers. So each name is
// looked up when it is used, as are Open MPI's handles, which are the addresses of its variables.
#define ABRUPT_MPI(function) reinterpret_cast<decltype(&(function))>(symbol(#function))
#ifdef OPEN_MPI
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) static_cast<type>(symbol(#global))
#endif

namespace abrupt::mpi {
namespace {

void* load() {
  void* library = dlopen(ABRUPT_MPI_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) throw Error("cannot load the MPI that this build was made with: ", dlerror());
  return library;
}

void* symbol(const char* name) {
  static void* const library = load();
  void* found = dlsym(library, name);
  if (found == nullptr) throw Error(ABRUPT_MPI_LIBRARY, " lacks ", name);
  return found;
}

/// MPI counts in ints, and takes scratch memory as large as a message.
template <class Value, class Send>
void in_pieces(std::span<Value> values, const Send& send) {
  constexpr size_t most = (16 << 20) / sizeof(Value);
  for (size_t first = 0; first < values.size(); first += most) {
    send(values.data() + first, static_cast<int>(std::min(most, values.size() - first)));
  }
}

}  // namespace

World start() {
  int started = 0, threading = 0;
  ABRUPT_MPI(MPI_Initialized)(&started);
  if (started != 0) throw Error("this process has started MPI before, and cannot start it again");
  ABRUPT_MPI(MPI_Init_thread)(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
  World world;
  ABRUPT_MPI(MPI_Comm_rank)(MPI_COMM_WORLD, &world.index);
  ABRUPT_MPI(MPI_Comm_size)(MPI_COMM_WORLD, &world.count);
  if (world.count < 2 && this_rank().is_slurm_task) {
    throw InputError(
        "srun started several tasks, but MPI does not connect them; give srun --mpi=pmix, or use mpirun. "
        "For each task to train alone, unset SLURM_STEP_NUM_TASKS");
  }
  if (world.count < 2) throw InputError("this mpirun belongs to another MPI than the build's, ", ABRUPT_MPI_LIBRARY);
  return world;
}

void finish() { ABRUPT_MPI(MPI_Finalize)(); }

void broadcast(std::span<std::byte> bytes) {
  in_pieces(bytes, [](std::byte* data, int count) { ABRUPT_MPI(MPI_Bcast)(data, count, MPI_BYTE, 0, MPI_COMM_WORLD); });
}

void sum(std::span<float> values) {
  in_pieces(values, [](float* data, int count) {
    ABRUPT_MPI(MPI_Allreduce)(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  });
}

void gather(std::span<const std::byte> own, std::span<std::byte> all) {
  const auto count = static_cast<int>(own.size());
  ABRUPT_MPI(MPI_Allgather)(own.data(), count, MPI_BYTE, all.data(), count, MPI_BYTE, MPI_COMM_WORLD);
}

}  // namespace abrupt::mpi
#else
namespace abrupt::mpi {

World start() {
  throw InputError("this build has no MPI, so it cannot train under mpirun or srun; install MPI and build it again");
}

// Nothing gets this far.
void finish() {}
void broadcast(std::span<std::byte> /*bytes*/) {}
void sum(std::span<float> /*values*/) {}
void gather(std::span<const std::byte> /*own*/, std::span<std::byte> /*all*/) {}

}  // namespace abrupt::mpi
#endif

#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <source_location>
#include <string>

/// Runs CUDA kernels on the CPU, one block at a time, with a fiber for each thread. A warp runs as far as it can before
/// the next one starts, and warps and lanes take turns in a random order, so a missing barrier shows.
namespace abrupt::test::emulator {

struct Dimensions {
  Dimensions(int64_t columns = 1, int64_t rows = 1) noexcept : x(columns), y(rows) {}  // implicit, as CUDA's dim3
  unsigned x, y;
};

/// Where the running thread is.
struct Place {
  Dimensions thread, block, threads, blocks;
};
extern Place place;

constexpr int usual_shared_bytes = 48 << 10;
constexpr int h100_shared_bytes = 227 << 10;

struct Settings {
  uint64_t seed = 0;
  int most_shared_bytes = h100_shared_bytes;
  std::string ignored_barrier{};  ///< FILE:LINE of a `__syncthreads` or `__syncwarp` that is to do nothing
};

/// What has happened since `reset`.
struct Log {
  int64_t launches = 0;
  std::set<std::string> block_barriers, warp_barriers;  ///< as FILE:LINE
};

void reset(const Settings& settings = {});
const Settings& settings();
const Log& log();

/// Lets a kernel have more than the usual shared memory.
void allow_shared_bytes(const void* kernel, int bytes);

/// Calls `thread` for each thread of each block. Throws if a GPU would refuse the launch, if threads wait for each
/// other for ever, or if they write beyond their shared memory.
void run(const void* kernel, Dimensions blocks, int threads, int shared_bytes, const std::function<void()>& thread);

// For a running thread.

/// Its block's. All shared memory starts as NaN.
char* dynamic_shared_memory();
void block_barrier(std::source_location where);
void warp_barrier(std::source_location where);
/// The `value` of the lane whose number differs from this one's by the bits of `distance`.
float exchange(float value, int distance);
/// A copy that happens only at `finish_copies`.
void copy_later(void* to, const void* from, size_t bytes);
void finish_copies();
/// Ends the launch with an error.
void fail(const char* message);

}  // namespace abrupt::test::emulator

#include "cuda/emulator.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "abrupt/core/error.hpp"

// The linker gives these the bounds of the section that holds `__shared__` variables.
extern char shared_start[] asm("__start_emulated_shared") __attribute__((weak));
extern char shared_stop[] asm("__stop_emulated_shared") __attribute__((weak));

namespace abrupt::test::emulator {

Place place;

namespace {

constexpr int warp_size = 32, most_threads = 1024;
constexpr size_t stack_bytes = 64 << 10;
constexpr char nan_byte = '\xff';  // in fp32 and in bf16

enum class State { ready, waits_for_warp, waits_for_block, ended };

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

struct Thread {
  ucontext_t context{};
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(stack_bytes);
  State state = State::ended;
  std::array<float, 2> offered{};  // by turns, as a lane may be one exchange ahead of another
  size_t exchanges = 0;
  std::vector<Copy> copies;
};

struct Machine {
  Settings settings;
  Log log;
  std::mt19937_64 order{0};  // NOLINT(*-random-generator-seed)
  std::map<const void*, int> allowed_bytes;
  std::map<std::pair<const char*, unsigned>, bool> is_ignored;  // by a barrier's file and line
  std::vector<Thread> threads = std::vector<Thread>(most_threads);
  ucontext_t scheduler{};
  const std::function<void()>* kernel = nullptr;
  const char* failure = nullptr;
  alignas(128) std::array<char, h100_shared_bytes + usual_shared_bytes> shared{};
};

Machine& machine() {
  static Machine one;
  return one;
}

Thread& running() { return machine().threads[place.thread.x]; }

void pause(State state) {
  running().state = state;
  swapcontext(&running().context, &machine().scheduler);
}

/// Each fiber serves one thread of block after block.
void serve() {
  for (;;) {
    (*machine().kernel)();
    pause(State::ended);
  }
}

void make_fibers() {
  for (Thread& thread : machine().threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {.ss_sp = thread.stack.get(), .ss_flags = 0, .ss_size = stack_bytes};
    makecontext(&thread.context, serve, 0);
  }
}

std::vector<int> shuffled(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, machine().order);
  return numbers;
}

/// Lets the threads that wait at a barrier go on, and says whether there were any. Those that have ended are not
/// waited for.
bool release(std::span<Thread> threads, State waiting) {
  if (std::ranges::count(threads, waiting, &Thread::state) == 0) return false;
  for (Thread& thread : threads) {
    if (thread.state == State::ended) continue;
    if (thread.state != waiting) throw Error("the lanes of a warp wait at different barriers");
    thread.state = State::ready;
  }
  return true;
}

void run_warp(int first, std::span<Thread> lanes) {
  do {
    for (const int lane : shuffled(static_cast<int>(lanes.size()))) {
      if (lanes[lane].state != State::ready) continue;
      place.thread.x = first + lane;
      swapcontext(&machine().scheduler, &lanes[lane].context);
      if (const char* failure = std::exchange(machine().failure, nullptr)) throw Error(failure);
    }
  } while (release(lanes, State::waits_for_warp));
}

void run_block(int count, int shared_bytes) {
  constexpr int margin = 4096;
  const std::span shared = std::span(machine().shared).first(shared_bytes + margin);
  std::ranges::fill(shared, nan_byte);
  std::fill(shared_start, shared_stop, nan_byte);
  const std::span threads = std::span(machine().threads).first(count);
  for (Thread& thread : threads) {
    thread.state = State::ready;
    thread.exchanges = 0;
    thread.copies.clear();
  }
  do {
    for (const int warp : shuffled((count + warp_size - 1) / warp_size)) {
      const int first = warp * warp_size;
      run_warp(first, threads.subspan(first, std::min(warp_size, count - first)));
    }
  } while (release(threads, State::waits_for_block));
  if (std::ranges::count(shared.last(margin), nan_byte) != margin) throw Error("a kernel wrote beyond shared memory");
}

void barrier(std::source_location where, std::set<std::string>& met, State state) {
  const auto [entry, is_new] = machine().is_ignored.try_emplace({where.file_name(), where.line()});
  if (is_new) {
    const std::string_view file = where.file_name();
    const std::string name = detail::concat(file.substr(file.rfind('/') + 1), ":", where.line());
    met.insert(name);
    entry->second = name == settings().ignored_barrier;
  }
  if (!entry->second) pause(state);
}

}  // namespace

void reset(const Settings& settings) {
  machine().settings = settings;
  machine().order.seed(settings.seed);
  machine().log = {};
  machine().is_ignored.clear();
}

const Settings& settings() { return machine().settings; }
const Log& log() { return machine().log; }

void allow_shared_bytes(const void* kernel, int bytes) { machine().allowed_bytes[kernel] = bytes; }

void run(const void* kernel, Dimensions blocks, int threads, int shared_bytes, const std::function<void()>& thread) {
  const int allowed = machine().allowed_bytes.try_emplace(kernel, usual_shared_bytes).first->second;
  if (blocks.x < 1 || blocks.x > INT32_MAX || blocks.y < 1 || blocks.y > UINT16_MAX || threads < 1 ||
      threads > most_threads || shared_bytes > std::min(allowed, settings().most_shared_bytes)) {
    throw Error("a GPU refuses ", blocks.x, " × ", blocks.y, " blocks of ", threads, " threads with ", shared_bytes,
                " bytes of shared memory");
  }
  // After an error, the fibers stand in the middle of the kernel that was running.
  if (machine().kernel != nullptr || machine().log.launches == 0) make_fibers();
  ++machine().log.launches;
  machine().kernel = &thread;
  for (const int block : shuffled(static_cast<int>(blocks.x * blocks.y))) {
    place = {.thread = {0, 0}, .block = {block % blocks.x, block / blocks.x}, .threads = threads, .blocks = blocks};
    run_block(threads, shared_bytes);
  }
  machine().kernel = nullptr;
}

char* dynamic_shared_memory() { return machine().shared.data(); }

void block_barrier(std::source_location where) { barrier(where, machine().log.block_barriers, State::waits_for_block); }
void warp_barrier(std::source_location where) { barrier(where, machine().log.warp_barriers, State::waits_for_warp); }

float exchange(float value, int distance) {
  const size_t turn = running().exchanges++;
  running().offered[turn % 2] = value;
  pause(State::waits_for_warp);
  const unsigned other = place.thread.x ^ distance;
  if (other >= place.threads.x || machine().threads[other].exchanges <= turn) fail("a shuffle lacks one of its lanes");
  return machine().threads[other].offered[turn % 2];
}

void copy_later(void* to, const void* from, size_t bytes) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes != 0) fail("a copy is misaligned");
  running().copies.push_back({to, from, bytes});
}

void finish_copies() {
  for (const auto& [to, from, bytes] : std::exchange(running().copies, {})) std::memcpy(to, from, bytes);
}

void fail(const char* message) {
  machine().failure = message;
  pause(State::ended);
}

}  // namespace abrupt::test::emulator

#include "ops/cpu/thread_group.hpp"

#include <ATen/Parallel.h>

#include <algorithm>

#include "ops/cpu/buffer.hpp"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace abrupt::ops::cpu {
namespace {

/// Denormals turn up late in training, and an x86 core takes a hundred times as long over each.
class FlushDenormals {
#if defined(__SSE2__)
 public:
  FlushDenormals() {
    if ((before_ & flush) != flush) _mm_setcsr(before_ | flush);
  }
  ~FlushDenormals() {
    if ((before_ & flush) != flush) _mm_setcsr(before_);
  }

 private:
  static constexpr unsigned flush = 0x8000 | 0x40;  // results, and operands
  unsigned before_ = _mm_getcsr();
#endif
};

}  // namespace

ThreadGroup ThreadGroup::for_work(int64_t operations) {
  constexpr int64_t worth_a_thread = 1 << 19;
  return {std::clamp<int64_t>(operations / worth_a_thread, 1, at::get_num_threads())};
}

bool ThreadGroup::kept_busy_by(int64_t items) const { return 5 * items >= 4 * round_up(items, size); }

void ThreadGroup::run(c10::function_ref<void(int64_t)> body) const {
  const auto members = [&](int64_t begin, int64_t end) {
    [[maybe_unused]] const FlushDenormals flush;
    for (int64_t member = begin; member < end; ++member) body(member);
  };
  if (size == 1) return members(0, 1);
  at::parallel_for(0, size, 1, members);
}

void ThreadGroup::split(int64_t total, int64_t unit, c10::function_ref<void(int64_t, int64_t)> body) const {
  run([&](int64_t member) {
    const auto [first, count] = share(total, size, member, unit);
    if (count > 0) body(first, count);
  });
}

void each_item(int64_t items, int64_t operations, c10::function_ref<void(int64_t, ThreadGroup)> body) {
  const ThreadGroup all = ThreadGroup::for_work(operations);
  const int64_t alone = all.kept_busy_by(items) ? items : items / all.size * all.size;
  if (alone > 0) {
    all.split(alone, 1, [&](int64_t first, int64_t count) {
      for (int64_t item = first; item < first + count; ++item) body(item, ThreadGroup{});
    });
  }
  for (int64_t item = alone; item < items; ++item) body(item, all);
}

Share share(int64_t total, int64_t parts, int64_t part, int64_t unit) {
  if (parts == 1) return {0, total};  // small products ask this often, and its divisions would cost a percent of a step
  const auto start = [&](int64_t index) { return std::min(total, divide_up(total, unit) * index / parts * unit); };
  return {start(part), start(part + 1) - start(part)};
}

}  // namespace abrupt::ops::cpu

#include "ops/cuda/kernels/threads.cuh"

// A thread makes one pack of the output.

namespace abrupt::ops::cuda {
namespace {

constexpr int rotary_threads = 256;

template <class Value>
__global__ void rotate(Rotation rotation, const float* turns, const void* any_input, void* output) {
  const int width = rotation.rows.width, pairs = rotation.pairs;
  const int64_t index = (int64_t{blockIdx.x} * rotary_threads + threadIdx.x) * pack_size, row = index / width;
  if (row >= rotation.rows.count) return;
  const auto* input = static_cast<const Value*>(any_input) + index;
  const int column = static_cast<int>(index - row * width);
  const int64_t token = row / rotation.heads;

  Pack result = load(input);
  if (row - token * rotation.heads < rotation.turned_heads && column < 2 * pairs) {
    const bool is_second = column >= pairs;
    const float* angle = turns + token % rotation.positions * pairs + (is_second ? column - pairs : column);
    const Pack cosine = load(angle), sine = load(angle + rotation.positions * pairs);
    const Pack partner = load(is_second ? input - pairs : input + pairs);
    const float sign = is_second == rotation.backwards ? -1.0F : 1.0F;
    result = each([&](int i) { return result[i] * cosine[i] + sign * partner[i] * sine[i]; });
  }
  store(static_cast<Value*>(output) + index, result);
}

}  // namespace

void rotate_heads(const Rotation& rotation, const float* turns, const void* input, void* output) {
  const int64_t blocks = divide_up(rotation.rows.count * rotation.rows.width, rotary_threads * pack_size);
  launch(rotation.rows.bf16 ? rotate<Bf16> : rotate<float>, blocks, rotary_threads, 0, rotation, turns, input, output);
}

}  // namespace abrupt::ops::cuda

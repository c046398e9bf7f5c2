#include "ops/cuda/kernels/threads.cuh"

// A thread keeps to one pack of columns, and goes down the rows of its group.

namespace abrupt::ops::cuda {
namespace {

constexpr int threads = 64;
constexpr int rows_at_once = 4;  // their loads are under way together

struct Point {
  float value, slope;
};

template <Activation activation>
__device__ Point activate(float x) {
  if constexpr (activation == Activation::relu) {
    return {x < 0 ? 0 : x, x > 0 ? 1.0F : 0.0F};  // which passes a NaN on
  } else if constexpr (activation == Activation::gelu) {
    const float share = 0.5F + 0.5F * erff(x * 0.70710678F);
    return {x * share, share + x * 0.39894228F * __expf(-0.5F * x * x)};
  } else if constexpr (activation == Activation::silu) {
    const float share = 1 / (1 + expf(-x));
    return {x * share, share + x * share * (1 - share)};
  } else {
    constexpr float linear = 0.79788456F, cubic = 0.044715F * linear;
    const float share = 0.5F + 0.5F * tanhf(x * (linear + cubic * x * x));
    return {x * share, share + 2 * x * share * (1 - share) * (linear + 3 * cubic * x * x)};
  }
}

/// A forward pass has only the `result`.
struct Arrays {
  const void* gradient;
  void* result;
  float* partial_sums;
};

template <class Value, Activation activation, bool gated, bool backward>
__global__ void pass(Activated call, Arrays arrays) {
  const int width = call.rows.width, column = (blockIdx.x * threads + threadIdx.x) * pack_size;
  if (column >= width) return;
  const auto in_input = [&](int64_t row) { return row * (gated ? 2 : 1) * width + column; };
  const auto* input = static_cast<const Value*>(call.input);
  auto* result = static_cast<Value*>(arrays.result);
  const Pack bias = load_any(call.bias, column), factor_bias = gated ? load_any(call.bias, width + column) : Pack();
  Pack sum, factor_sum;

  for (int64_t first = blockIdx.y; first < call.rows.count; first += rows_at_once * gridDim.y) {
    Pack inputs[rows_at_once], factors[rows_at_once], gradients[rows_at_once];
#pragma unroll
    for (int turn = 0; turn < rows_at_once; ++turn) {
      const int64_t row = first + turn * gridDim.y < call.rows.count ? first + turn * gridDim.y : first;
      inputs[turn] = load(input + in_input(row));
      if constexpr (gated) factors[turn] = load(input + in_input(row) + width);
      if constexpr (backward) gradients[turn] = load(static_cast<const Value*>(arrays.gradient) + row * width + column);
    }
#pragma unroll
    for (int turn = 0; turn < rows_at_once; ++turn) {
      const int64_t row = first + turn * gridDim.y;
      if (row >= call.rows.count) break;
      Pack values;
      const Pack slopes = each([&](int i) {
        const Point point = activate<activation>(inputs[turn][i] + bias[i]);
        values[i] = point.value;
        return point.slope;
      });
      const auto times_factor = [&](const Pack& pack) { return gated ? pack * (factors[turn] + factor_bias) : pack; };
      if constexpr (backward) {
        const Pack of_input = times_factor(gradients[turn] * slopes), of_factor = gradients[turn] * values;
        store(result + in_input(row), of_input);
        if constexpr (gated) store(result + in_input(row) + width, of_factor);
        sum = sum + of_input;
        factor_sum = factor_sum + of_factor;
      } else {
        store(result + row * width + column, times_factor(values));
      }
    }
  }
  if constexpr (backward) store(arrays.partial_sums + in_input(blockIdx.y), sum);
  if constexpr (backward && gated) store(arrays.partial_sums + in_input(blockIdx.y) + width, factor_sum);
}

template <class Value, bool gated, bool backward>
auto pass_for(Activation activation) {
  if (activation == Activation::gelu) return pass<Value, Activation::gelu, gated, backward>;
  if (activation == Activation::gelu_tanh) return pass<Value, Activation::gelu_tanh, gated, backward>;
  if (activation == Activation::silu) return pass<Value, Activation::silu, gated, backward>;
  return pass<Value, Activation::relu, gated, backward>;
}

template <class Value, bool backward>
void start(const Activated& call, const Arrays& arrays) {
  const auto kernel =
      call.gated ? pass_for<Value, true, backward>(call.activation) : pass_for<Value, false, backward>(call.activation);
  launch(kernel, dim3(divide_up(call.rows.width, threads * pack_size), call.rows.groups()), threads, 0, call, arrays);
}

}  // namespace

void activation_forward(const Activated& call, void* output) {
  (call.rows.bf16 ? start<Bf16, false> : start<float, false>)(call, {nullptr, output, nullptr});
}

void activation_backward(const Activated& call, const void* output_gradient, void* input_gradient,
                         float* partial_sums) {
  (call.rows.bf16 ? start<Bf16, true> : start<float, true>)(call, {output_gradient, input_gradient, partial_sums});
}

}  // namespace abrupt::ops::cuda

#include <algorithm>
#include <cfloat>

#include "ops/cuda/kernels/threads.cuh"

// A block of threads takes one row of logits. A vocabulary may have any size, so a thread gathers its pack from
// entries that lie a block apart.

namespace abrupt::ops::cuda {
namespace {

/// Entries beyond the row's end are −∞, which has no probability.
__device__ Pack gather(const float* row, int first, int width) {
  return each([&](int i) {
    const int column = first + i * blockDim.x;
    return column < width ? row[column] : -INFINITY;
  });
}

__global__ void losses_kernel(Logits logits, float* losses) {
  const int width = logits.rows.width;
  const float* row = logits.values + int64_t{blockIdx.x} * width;
  float top = -FLT_MAX, sum = 0;  // the sum of exp(logit − top)
  for (int first = threadIdx.x; first < width; first += pack_size * blockDim.x) {
    const Pack pack = gather(row, first, width);
    const float new_top = fmaxf(top, fmaxf(fmaxf(pack[0], pack[1]), fmaxf(pack[2], pack[3])));
    sum = sum * expf(top - new_top) + total(each([&](int i) { return expf(pack[i] - new_top); }));
    top = new_top;
  }
  const float row_top = across_block(top, Largest());
  const float log_sum = logf(across_block(sum * expf(top - row_top), Sum()));
  if (threadIdx.x != 0) return;
  const int64_t target = logits.targets[blockIdx.x];
  logits.log_sums[blockIdx.x] = row_top + log_sum;
  losses[blockIdx.x] = target >= 0 && target < width ? row_top - row[target] + log_sum : NAN;
}

__global__ void gradient_kernel(Logits logits, const float* loss_gradients, float* gradient) {
  const int width = logits.rows.width;
  const int64_t start = int64_t{blockIdx.x} * width, target = logits.targets[blockIdx.x];
  const float log_sum = logits.log_sums[blockIdx.x], scale = loss_gradients[blockIdx.x];
  for (int first = threadIdx.x; first < width; first += pack_size * blockDim.x) {
    const Pack pack = gather(logits.values + start, first, width);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const int column = first + i * blockDim.x;
      if (column < width) gradient[start + column] = scale * (expf(pack[i] - log_sum) - (column == target ? 1 : 0));
    }
  }
}

int threads_per_row(Rows rows) { return std::min(round_up(divide_up(rows.width, pack_size), warp_size), 512); }

}  // namespace

void cross_entropy_forward(const Logits& logits, float* losses) {
  launch(losses_kernel, logits.rows.count, threads_per_row(logits.rows), 0, logits, losses);
}

void cross_entropy_backward(const Logits& logits, const float* loss_gradients, float* gradient) {
  launch(gradient_kernel, logits.rows.count, threads_per_row(logits.rows), 0, logits, loss_gradients, gradient);
}

}  // namespace abrupt::ops::cuda

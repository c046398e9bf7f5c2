#include <cuda_pipeline.h>

#include <algorithm>

#include "ops/cuda/kernels/tiles.cuh"

// A block of threads holds one head of one sequence in shared memory, padded with zeros to whole tiles. Only queries,
// keys and values are kept for the backward pass, which computes the pattern again.

namespace abrupt::ops::cuda {
namespace {

constexpr int lanes_per_query = 4;
enum Part { queries, keys, values, output_gradients };

/// Where a head's matrices lie in shared memory: [positions, width] for each part, then one or two [positions,
/// positions] in fp32, then each warp's staging.
template <class Value>
struct Layout {
  int positions, width, parts, squares;

  __host__ __device__ Layout(const Heads& heads, bool backward)
      : positions(round_up(heads.positions, tile)),
        width(round_up(heads.width, tile)),
        parts(backward ? 4 : 3),
        squares(backward ? 2 : 1) {}

  __host__ __device__ int square_offset(int index) const {
    return positions * (parts * padded_stride<Value>(width) * static_cast<int>(sizeof(Value)) +
                        index * padded_stride<float>(positions) * static_cast<int>(sizeof(float)));
  }
  int threads() const { return std::min(positions * lanes_per_query, 256); }
  int bytes() const { return square_offset(squares) + threads() / warp_size * staging_size * sizeof(float); }

  __device__ Shared<Value> part(int index) const {
    const int stride = padded_stride<Value>(width);
    return {reinterpret_cast<Value*>(dynamic_shared_memory()) + index * positions * stride, stride};
  }
  __device__ Shared<float> square(int index) const {
    return {reinterpret_cast<float*>(dynamic_shared_memory() + square_offset(index)), padded_stride<float>(positions)};
  }
  /// The same square once `softmax` has rounded it, each row in place.
  __device__ Shared<Value> rounded(int index) const {
    return {reinterpret_cast<Value*>(square(index).data), square(index).stride * int{sizeof(float) / sizeof(Value)}};
  }
  __device__ float* staging() const { return square(squares).data; }
};

/// This block's [position, width] of an array [sequence, position, `parts`, head, width].
template <class Value>
struct Slice {
  Value* data;
  int stride, positions, width;

  __device__ Slice(const Heads& heads, Value* array, int part, int parts)
      : stride(parts * heads.count * heads.width), positions(heads.positions), width(heads.width) {
    const int64_t sequence = blockIdx.x / heads.count, head = blockIdx.x % heads.count;
    data = array + sequence * positions * stride + (part * heads.count + head) * width;
  }
  __device__ bool has(int row, int column) const { return row < positions && column < width; }
  __device__ Value* at(int row, int column) const { return data + int64_t{row} * stride + column; }
};

template <class Value>
__device__ void fetch(const Heads& heads, const Layout<Value>& layout, const Value* input, const Value* gradient) {
  const int across = layout.width / pack_size;
  for (int index = threadIdx.x; index < layout.positions * across; index += blockDim.x) {
    const int row = index / across, column = index % across * pack_size;
#pragma unroll
    for (int part = 0; part < layout.parts; ++part) {
      const auto from = part == output_gradients ? Slice(heads, gradient, 0, 1) : Slice(heads, input, part, 3);
      Value* to = layout.part(part).at(row, column);
      from.has(row, column) ? __pipeline_memcpy_async(to, from.at(row, column), sizeof(Packed<Value>))
                            : store(to, Pack());
    }
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

/// Fills a square with the products of the rows of two parts.
template <class Value>
__device__ void compare(const Layout<Value>& layout, Part left, Part right, int square) {
  multiply(layout.part(left), layout.part(right).transpose(), layout.positions, layout.positions, layout.width,
           layout.staging(),
           [&](int row, int column, const Pack& pack) { store(layout.square(square).at(row, column), pack); });
}

template <class Value, bool transposed>
__device__ void mix(const Layout<Value>& layout, Shared<Value, transposed> shares, Part part, Slice<Value> result) {
  multiply(shares, layout.part(part), layout.positions, layout.width, layout.positions, layout.staging(),
           [&](int row, int column, const Pack& pack) {
             if (result.has(row, column)) store(result.at(row, column), pack);
           });
}

/// Turns square 0 from products of queries and keys into the pattern and, in a backward pass, square 1 from the
/// pattern's gradient into that of those products. Both end rounded.
template <bool backward, class Value>
__device__ void softmax(const Heads& heads, const Layout<Value>& layout) {
  const float scale = 1 / sqrtf(heads.width);
  const int lane = threadIdx.x % lanes_per_query;
  __syncthreads();
  for (int query = threadIdx.x / lanes_per_query; query < layout.positions; query += blockDim.x / lanes_per_query) {
    float* scores = layout.square(0).at(query, 0);
    const float* gradients = layout.square(1).at(query, 0);
    const int visible = heads.causal && query < heads.positions ? query + 1 : heads.positions;

    float top = -INFINITY, sum = 0, weighted = 0;
    for (int key = lane; key < visible; key += lanes_per_query) top = fmaxf(top, scores[key]);
    top = across_lanes(top, Largest(), lanes_per_query);
    for (int key = lane; key < visible; key += lanes_per_query) {
      scores[key] = expf((scores[key] - top) * scale);
      sum += scores[key];
      if constexpr (backward) weighted += scores[key] * gradients[key];
    }
    const float reciprocal = 1 / across_lanes(sum, Sum(), lanes_per_query);
    const float mean = backward ? across_lanes(weighted, Sum(), lanes_per_query) * reciprocal : 0;

    for (int key = lane; key < layout.positions; key += lanes_per_query) {
      const float share = key < visible ? scores[key] * reciprocal : 0;
      const float gradient = backward ? share * (gradients[key] - mean) * scale : 0;
      __syncwarp();  // the rounded values overwrite those that the query's other lanes have just read
      *layout.rounded(0).at(query, key) = static_cast<Value>(share);
      if constexpr (backward) *layout.rounded(1).at(query, key) = static_cast<Value>(gradient);
    }
  }
  __syncthreads();
}

template <class Value>
__global__ void forward(Heads heads, const void* input, void* output) {
  const Layout<Value> layout(heads, false);
  fetch<Value>(heads, layout, static_cast<const Value*>(input), nullptr);
  compare(layout, queries, keys, 0);
  softmax<false>(heads, layout);
  mix(layout, layout.rounded(0), values, Slice(heads, static_cast<Value*>(output), 0, 1));
}

template <class Value>
__global__ void backward(Heads heads, const void* input, const void* output_gradient, void* input_gradient) {
  const Layout<Value> layout(heads, true);
  fetch(heads, layout, static_cast<const Value*>(input), static_cast<const Value*>(output_gradient));
  compare(layout, queries, keys, 0);
  compare(layout, output_gradients, values, 1);
  softmax<true>(heads, layout);
  const auto gradient_of = [&](Part part) { return Slice(heads, static_cast<Value*>(input_gradient), part, 3); };
  mix(layout, layout.rounded(1), keys, gradient_of(queries));
  mix(layout, layout.rounded(1).transpose(), queries, gradient_of(keys));
  mix(layout, layout.rounded(0).transpose(), output_gradients, gradient_of(values));
}

int most_shared_bytes() {
  int device = 0, bytes = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  return bytes;
}

template <class Value, class Kernel, class... Arrays>
void start(Kernel kernel, const Layout<Value>& layout, const Heads& heads, Arrays... arrays) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes()));
  launch(kernel, heads.sequences * heads.count, layout.threads(), layout.bytes(), heads, arrays...);
}

}  // namespace

bool attention_fits(const Heads& heads) {
  if (heads.width % pack_size != 0 || heads.positions > 1024 || heads.width > 4096) return false;
  return (heads.bf16 ? Layout<Bf16>(heads, true).bytes() : Layout<float>(heads, true).bytes()) <= most_shared_bytes();
}

void attention_forward(const Heads& heads, const void* input, void* output) {
  if (heads.bf16) return start(forward<Bf16>, Layout<Bf16>(heads, false), heads, input, output);
  start(forward<float>, Layout<float>(heads, false), heads, input, output);
}

void attention_backward(const Heads& heads, const void* input, const void* output_gradient, void* input_gradient) {
  if (heads.bf16)
    return start(backward<Bf16>, Layout<Bf16>(heads, true), heads, input, output_gradient, input_gradient);
  start(backward<float>, Layout<float>(heads, true), heads, input, output_gradient, input_gradient);
}

}  // namespace abrupt::ops::cuda

#include <ATen/ops/zeros.h>

#include <array>

#include "abrupt/core/error.hpp"
#include "cuda_runtime.h"
#include "ops/adam.hpp"
#include "ops/block_cases.hpp"
#include "ops/cuda/block.hpp"
#include "ops/readout.hpp"
#include "ops/whitening.hpp"

// tests/ops/cuda_test.cpp compares each kernel with its definition. These show that the emulator would notice a fault.

namespace abrupt::ops {
namespace {

using namespace test::blocks;

class Emulator : public testing::Test, public test::Draws {
 protected:
  void SetUp() override { emulator::reset(); }
  void TearDown() override { emulator::reset(); }

  static Tensors fused(const Case& block, Precision precision = Precision::bf16) {
    return results(block, leaves(block.tensors), {.precision = precision, .kernels = Kernels::fused});
  }

  /// A block in whose kernels each warp has work, and has more than one tile.
  Case busy_block() { return random_case(*this, {1, 40, 5, 32, 8}); }
};

bool are_equal(const Tensors& left, const Tensors& right) {
  return std::ranges::equal(left, right, [](const auto& one, const auto& other) { return one.equal(other); });
}

TEST_F(Emulator, EachOperationReachesItsKernels) {
  fused(random_case(*this, {2, 5, 2, 8, 12}));
  EXPECT_EQ(emulator::log().launches, 2 * 4);  // attention, the activation and two norms, there and back
  emulator::reset();
  const AdamTensors tensors = {normal({5}), normal({5}), at::zeros({5}), at::zeros({5})};
  adam_update({&tensors, 1}, {0.1, 0.9, 0.99, 1e-8}, Kernels::fused);
  rows_to_unit_rms(normal({2, 7}), Kernels::fused);
  EXPECT_EQ(emulator::log().launches, 2);
  emulator::reset();
  fused(random_case(*this, {2, 5, 2, 8, 12}, llama_form(2)));
  EXPECT_EQ(emulator::log().launches, 2 * 5);  // with the rotation
  emulator::reset();
  cross_entropy(normal({2, many_classes}).requires_grad_(), at::zeros({2}, at::kLong), Kernels::fused).sum().backward();
  EXPECT_EQ(emulator::log().launches, 2);
}

TEST_F(Emulator, TheOrderOfThreadsChangesNoBit) {
  const Case block = busy_block();
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    const Tensors first = fused(block, precision);
    for (uint64_t seed = 1; seed < 4; ++seed) {
      emulator::reset({.seed = seed});
      EXPECT_TRUE(are_equal(fused(block, precision), first)) << "seed " << seed;
    }
  }
}

TEST_F(Emulator, LeavingOutAnyOneBarrierIsCaught) {
  const Case block = busy_block();
  const Tensors right = fused(block);
  emulator::Log met = emulator::log();
  ASSERT_FALSE(met.block_barriers.empty());
  ASSERT_FALSE(met.warp_barriers.empty());
  met.block_barriers.merge(met.warp_barriers);
  for (const std::string& barrier : met.block_barriers) {
    emulator::reset({.ignored_barrier = barrier});
    EXPECT_FALSE(are_equal(fused(block), right)) << barrier;
  }
}

/// The GPU of a laptop has less than half an H100's shared memory.
TEST_F(Emulator, AHeadThatDoesNotFitSharedMemoryGoesToLibtorch) {
  const Case block = random_case(*this, {1, 99, 2, 128, 8}, {.causal = true});  // of causal_matrix_completion
  EXPECT_EQ(cuda::choose_attention(block.form, 256, 99, {.kernels = Kernels::fused}), cuda::Attention::libtorch);
  expect_matches_definition(block, {.kernels = Kernels::fused});

  const Case small = random_case(*this, {1, 49, 1, 96, 8});  // of the paper's model
  for (const auto& [bytes, launches] : {std::pair{emulator::h100_shared_bytes, 8}, std::pair{99 << 10, 6}}) {
    emulator::reset({.most_shared_bytes = bytes});
    expect_matches_definition(small, {.kernels = Kernels::fused});
    EXPECT_EQ(emulator::log().launches, launches);
  }
}

void read_shared_memory(float* values) {
  __shared__ float fixed[1];
  auto* dynamic = reinterpret_cast<float*>(cuda::dynamic_shared_memory());
  values[2 * blockIdx.x] = std::exchange(fixed[0], 1);
  values[2 * blockIdx.x + 1] = std::exchange(dynamic[0], 1);
}

TEST_F(Emulator, SharedMemoryStartsAsNanInEveryBlock) {
  std::array<float, 4> values{};
  cuda::launch(read_shared_memory, 2, 1, sizeof(float), values.data());
  for (const float value : values) EXPECT_TRUE(std::isnan(value));
}

TEST_F(Emulator, WhatAGpuWouldNotSurviveIsAnError) {
  const auto refused = [](void (*kernel)(), int threads, int shared_bytes, const std::string& message) {
    try {
      cuda::launch(kernel, 1, threads, shared_bytes);
    } catch (const Error& error) {
      return std::string_view(error.what()).find(message) != std::string::npos;
    }
    return false;
  };
  EXPECT_TRUE(refused([] {}, 1025, 0, "refuses"));
  EXPECT_TRUE(refused([] {}, 32, emulator::usual_shared_bytes + 1, "refuses"));
  EXPECT_TRUE(refused([] { cuda::dynamic_shared_memory()[16] = 0; }, 32, 16, "beyond shared memory"));
  EXPECT_TRUE(refused([] { threadIdx.x == 0 ? __syncwarp() : __syncthreads(); }, 32, 0, "different barriers"));
  EXPECT_TRUE(refused([] { __shfl_xor_sync(0, 1, 16); }, 16, 0, "lacks one of its lanes"));
}

}  // namespace
}  // namespace abrupt::ops

#include <ATen/ops/zeros.h>
#include <malloc.h>

#include "abrupt/model/model.hpp"
#include "core/device.hpp"
#include "support/tensors.hpp"

namespace abrupt {
namespace {

double allocated_bytes() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

TEST(Activations, TheEstimateIsALittleBelowWhatTheAllocatorHolds) {
  constexpr int64_t sequences = 4;
  const ComputeScope scope(1);
  for (const char* type : {"bert", "llama"}) {
    for (const int64_t positions : {96, 160}) {
      for (const Kernels kernels : {Kernels::reference, Kernels::fused}) {
        for (const Precision precision : {Precision::fp32, Precision::bf16}) {
          const Compute compute = {c10::kCPU, precision, kernels};
          ModelOptions options;
          options.type = type;
          options.width = 64;
          const Model model(options, {8, positions}, compute);
          for (const Parameter& parameter : model.parameters()) parameter.value.requires_grad_(true);
          const at::Tensor tokens = at::zeros({sequences, positions}, at::kLong);
          model.forward(tokens);  // which fills LibTorch's caches
          const double before = allocated_bytes();
          const at::Tensor output = model.forward(tokens);
          const double held = allocated_bytes() - before;
          const double share = model.architecture().activation_bytes(sequences, positions, compute) / held;
          EXPECT_TRUE(share > 0.7 && share <= 1) << share << " for " << type << " on " << positions << ", kernels "
                                                 << int(kernels) << ", precision " << int(precision);
        }
      }
    }
  }
}

}  // namespace
}  // namespace abrupt

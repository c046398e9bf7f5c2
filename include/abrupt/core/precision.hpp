#pragma once

namespace abrupt {

/// What the operands of matrix products are rounded to. Weights, sums and the loss are always fp32. Only the CPU's
/// tuned kernels round to `int16`, and other code then computes in fp32.
enum class Precision { fp32, bf16, int16 };

}  // namespace abrupt

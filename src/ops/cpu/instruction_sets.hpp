#pragma once

#include <vector>

#include "ops/cpu/kernels.hpp"

namespace abrupt::ops::cpu {

/// The kernels that this processor can run, fastest first.
std::vector<const KernelTable*> supported_kernels();

/// The kernels in use: those that the environment's ABRUPT_INSTRUCTION_SET names, or else the fastest.
const KernelTable& kernels();

/// Whether those kernels, on this processor, can multiply in that precision.
bool has_kernels_for(Precision precision);

/// Whether a training step on those kernels is clearly faster in int16 than in fp32.
bool has_fast_int16();

/// For tests. Not between a forward pass and its backward pass, which share the layout of what is saved.
void use_kernels(const KernelTable& table);

}  // namespace abrupt::ops::cpu

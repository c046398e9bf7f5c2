#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/thread_group.hpp"
#include "ops/whitening_options.hpp"

namespace abrupt::ops::cpu {

/// Whitens a wide matrix whose root mean square is 1, in place, as ops/whitening.cpp defines.
void newton_schulz(ThreadGroup threads, const Matrix& matrix, const Whitening& options);

}  // namespace abrupt::ops::cpu

#pragma once

#include "cuda_runtime.h"

// NOLINTBEGIN: the names are CUDA's.
inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes) { emulator::copy_later(to, from, bytes); }
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t /*none*/) { emulator::finish_copies(); }
// NOLINTEND

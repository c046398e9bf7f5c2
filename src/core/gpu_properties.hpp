#pragma once

#include <cstddef>
#include <string>

namespace abrupt {

struct GpuProperties {
  std::string name;
  std::string uuid;
  size_t memory_bytes = 0;
  int major_version = 0;  ///< of its compute capability
};

/// Asks NVIDIA's driver about a GPU that LibTorch has counted. This needs none of CUDA's headers, so a build without
/// the CUDA toolkit can use a GPU too.
const GpuProperties& gpu_properties(int index);

}  // namespace abrupt

#pragma once

#include <cstdint>

namespace abrupt {

struct Whitening {
  int64_t iterations = 10;
  double beta = 0.5;
  bool sequential = false;  ///< Z's update sees the new Y
};

}  // namespace abrupt

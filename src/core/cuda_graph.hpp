#pragma once

#include <c10/core/Device.h>

#include <functional>

namespace abrupt {

/// A function that does `work` again. On a GPU it replays a CUDA graph: the same kernels on the same memory, with none
/// of the host's code. So `work` must take its inputs from tensors that stay in place, and never wait for the device.
/// It is also run a few times here, and so must be harmless to repeat.
std::function<void()> replayable(c10::Device device, std::function<void()> work);

}  // namespace abrupt

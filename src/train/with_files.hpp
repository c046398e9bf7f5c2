#pragma once

#include "abrupt/train/train.hpp"

namespace abrupt {

/// Like `train`, but `write` adds files to the folder before that counts as a run.
Run train_with_files(const Experiment& experiment, const std::filesystem::path& folder, const Monitor& monitor,
                     const std::function<void()>& write);

}  // namespace abrupt

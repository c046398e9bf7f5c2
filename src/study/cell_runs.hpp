#pragma once

#include <filesystem>

#include "abrupt/train/train.hpp"
#include "study/grid.hpp"

namespace abrupt {

// The part of a sweep that uses LibTorch, and so runs only in its workers.

/// Refuses a cell that could not be trained, or whose runs in `study` have another config. Returns what the sweep must
/// know of it: its `seed`, its `threads`, the `gpus` that there are if it uses one, and whether it `names_gpu`.
Json check_cell(const Grid& grid, const Cell& cell, const Registry& registry, const std::filesystem::path& study);

/// Starts a run, goes on with it or finds it finished.
Run train_trial(const Grid& grid, const Cell& cell, uint64_t seed, const Registry& registry,
                const std::filesystem::path& folder, const Monitor& monitor);

}  // namespace abrupt

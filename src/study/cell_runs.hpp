#pragma once

#include <exception>
#include <filesystem>
#include <optional>
#include <string>

#include "abrupt/train/train.hpp"
#include "study/grid.hpp"

namespace abrupt {

// What a sweep asks of its workers, which do all that uses LibTorch. A request holds all that it needs, so a worker
// need not be a copy of the sweep's process, and no file that is edited meanwhile changes it.

/// To refuse a cell that could not be trained, or whose runs in `study` have another config. The answer is what the
/// sweep must know of it: its `seed`, `threads`, `device` and `tf32`, the `gpus` that there are if it uses one, and
/// whether it `names_gpu`.
Json check_request(const Grid& grid, const Cell& cell, const std::filesystem::path& study);

/// To start a run, go on with it or find it finished, seeing only `gpu` if that is given. The answer is its status.
Json train_request(const Grid& grid, const Cell& cell, uint64_t seed, const std::filesystem::path& study,
                   const std::string& device, const std::optional<std::string>& gpu, const SweepOptions& options);

/// To train several runs at once. The answer is a list: the status of each, or an object with its `error`.
Json together_request(const std::vector<Json>& train_requests);

Json answer_request(const Json& request, const Registry& registry, const Monitor& monitor);

/// What to tell the user of an exception.
std::string message_of(const std::exception_ptr& thrown);

}  // namespace abrupt

#pragma once

#include <filesystem>

#include "abrupt/config/registry.hpp"

namespace abrupt {

/// The whole `abrupt` command, over the types in `registry`. Returns the exit status: 0, 2 for bad input, 1 for a
/// failure, 130 after an interrupt. Unlike the rest of the library it prints, handles signals and tunes `malloc`.
/// A config that is no file is looked for in `shipped_configs`, by default the share/abrupt/configs beside the program.
int cli(int argc, const char* const* argv, const Registry& registry = {},
        const std::filesystem::path& shipped_configs = {});

}  // namespace abrupt

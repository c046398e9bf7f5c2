#pragma once

#include "abrupt/experiment/registry.hpp"

namespace abrupt {

/// The whole `abrupt` command, over the types in `registry`. Returns the exit status: 0, 2 for bad input, 1 for a
/// failure, 130 after an interrupt. Unlike the rest of the library it prints, handles signals and tunes `malloc`.
int cli(int argc, const char* const* argv, const Registry& registry = {});

}  // namespace abrupt

#pragma once

#include "abrupt/run/run.hpp"

namespace abrupt {

/// The tables of a run's analyses, made to fit in a file that can be mailed: a list of objects with `name`, `rows`,
/// and the numbers of steps and rows in the file, `all_steps` and `all_rows`.
///
/// A built-in analysis has its numbers rounded and its attention patterns packed, and loses steps if that is not
/// enough. Any other keeps its first rows as they are.
Json analysis_data(const Run& run);

}  // namespace abrupt

#pragma once

#include "abrupt/run/run.hpp"

namespace abrupt {

/// The tables of a run's analyses, made to fit in a file that can be mailed: a list of objects with `name`, `rows`,
/// the declared `figures`, a `problem` if those could not be read, and the numbers of steps and rows in the file,
/// `all_steps` and `all_rows`.
///
/// A built-in analysis has its numbers rounded and its attention patterns packed, and `circuit` keeps only the edges of
/// the final circuit. A table that is too large loses steps. A program's own analysis without figures also has its
/// first rows unchanged, as `plain_rows`.
Json analysis_data(const Run& run);

/// `findings` and `explanation`: what `analyze` and `explain` stored. Each is null if it is missing or damaged.
Json findings_data(const Run& run);

}  // namespace abrupt

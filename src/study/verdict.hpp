#pragma once

#include "abrupt/study/explain.hpp"
#include "abrupt/study/study.hpp"

// What the study of an explanation shows.

namespace abrupt {

// The names of the study's cases.
constexpr const char* control_case = "control";
std::string part_case(const HandedPart& part, size_t index);
std::string placebo_case(const HandedPart& part, size_t index);

/// The p-values after Holm's correction for multiple comparisons, in the order given.
std::vector<double> holm_corrected(const std::vector<double>& values);

/// An object with `control`, and `parts` in the order given. A part `helps` if its runs learn sooner than the control
/// runs (log-rank test, corrected p < 0.05), and sooner than its placebo runs (p < 0.05) if the study has any.
Json judge_parts(const Study& study, const std::vector<HandedPart>& parts);

/// The `learned_step` of the control or of a part; infinite if most of its runs did not learn.
double median_wait(const Json& waited);

/// Sentences on the result, whose parts have been sorted.
std::vector<std::string> verdict_in_words(const Json& result);

}  // namespace abrupt

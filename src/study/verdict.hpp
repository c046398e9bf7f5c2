#pragma once

#include "abrupt/study/explain.hpp"
#include "abrupt/study/study.hpp"

// What the study of an explanation shows.

namespace abrupt {

// The names of the study's cases.
constexpr const char* control_case = "control";
std::string part_case(const HandedPart& part, size_t index);
std::string placebo_case(const HandedPart& part, size_t index);

/// Holm's correction of p-values for their number, in their order.
std::vector<double> holm_corrected(const std::vector<double>& values);

/// `control`, and `parts` in their given order. A part `helps` if its runs learn sooner than the control's at a
/// corrected p below 0.05, and also sooner than those of its placebo, if the study has them.
Json judge_parts(const Study& study, const std::vector<HandedPart>& parts);

/// The `learned_step` of the control or of a part; infinite if most of its runs did not learn.
double median_wait(const Json& waited);

/// Sentences on the result, whose parts have been sorted.
std::vector<std::string> verdict_in_words(const Json& result);

}  // namespace abrupt

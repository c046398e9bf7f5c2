#pragma once

#include "abrupt/run/subject.hpp"

// For the analyses that put their tables into sentences. A sentence states only numbers that its table holds.

namespace abrupt::analysis {

/// In a run's `analysis/`: what each analysis found, by its name.
constexpr const char* findings_file = "findings.json";
/// There and in its study: the result of `explain`.
constexpr const char* explanation_file = "explanation.json";

/// Of the steps that some rows have: the last on the main drop's plateau, if there is one, and the last of all.
struct Sides {
  std::optional<int64_t> before;
  int64_t after = 0;
};
Sides sides_of_drop(const Subject& subject, const Table& rows);

Table rows_at(const Table& rows, int64_t step);

/// A column of a row; 0 where it is null or missing.
double number_in(const Json& row, const std::string& column);

/// The group of targets that the run's first watched curve is of, as `masked` for `loss_masked`; else "".
std::string watched_group(const Subject& subject);

/// `NAME_GROUP`, or `NAME` for no group.
std::string column_of(const std::string& name, const std::string& group);

/// To three digits.
std::string brief_number(double value);
std::string percent(double share);
/// "loss", or "loss on the masked targets".
std::string loss_in_words(const std::string& group);
/// "the previous-token head 0.1", or for the kind `other` just "head 0.1".
std::string head_in_words(int64_t layer, int64_t head, const std::string& kind);

/// When the run's main drop came, if it has one.
std::optional<std::string> drop_in_words(const Run& run);

}  // namespace abrupt::analysis

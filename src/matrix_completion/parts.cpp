#include "run/built_in_parts.hpp"

namespace abrupt::analysis {

Analysis baseline_analysis();
Analysis copying_analysis();
Analysis floors_analysis();
Analysis generalization_analysis();

}  // namespace abrupt::analysis

namespace abrupt {

std::unique_ptr<Task> read_matrix_completion(Fields& fields, uint64_t seed);
std::unique_ptr<Task> read_causal_matrix_completion(Fields& fields, uint64_t seed);

void add_matrix_completion(BuiltInParts& parts) {
  parts.tasks["matrix_completion"] = read_matrix_completion;
  parts.tasks["causal_matrix_completion"] = read_causal_matrix_completion;
  parts.analyses["baseline"] = analysis::baseline_analysis();
  parts.analyses["copying"] = analysis::copying_analysis();
  parts.analyses["floors"] = analysis::floors_analysis();
  parts.analyses["generalization"] = analysis::generalization_analysis();
}

}  // namespace abrupt

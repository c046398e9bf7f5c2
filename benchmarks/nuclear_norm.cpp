// Solves and times the problems that nuclear_norm.py and the conformance tests compare with CVXPY.
// Standard input: a JSON list of {"matrix": [[1, null], …], "penalty", "tolerance"}. Standard output: their summaries.

#include "abrupt/matrix_completion/nuclear_norm.hpp"

#include <cmath>
#include <ctime>
#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>

namespace {

using nlohmann::json;

json solve(const json& problem) {
  const json& rows = problem.at("matrix");
  abrupt::Matrix matrix{std::ssize(rows), std::ssize(rows.at(0)), {}};
  for (const json& row : rows) {
    for (const json& entry : row) matrix.entries.push_back(entry.is_null() ? NAN : entry.get<double>());
  }
  abrupt::NuclearNormOptions options;
  options.penalty = problem.value("penalty", options.penalty);
  options.tolerance = problem.value("tolerance", options.tolerance);

  const std::clock_t start = std::clock();
  const auto summary = abrupt::minimize_nuclear_norm(matrix, options);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  return {{"entries", summary.completed.entries}, {"nuclear_norm", summary.nuclear_norm}, {"gap", summary.gap},
          {"iterations", summary.iterations},     {"converged", summary.converged},       {"seconds", seconds}};
}

}  // namespace

int main() try {
  json summaries = json::array();
  for (const json& problem : json::parse(std::cin)) summaries.push_back(solve(problem));
  std::cout << summaries << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#include "solvers/assignment.hpp"

#include <ATen/ops/tensor.h>

#include <limits>
#include <numeric>
#include <vector>

#include "solvers/arguments.hpp"

namespace abrupt::solvers {

/// The Hungarian method: each row in turn is matched along a shortest path, under prices of the columns.
at::Tensor assignment(const at::Tensor& costs) {
  const at::Tensor entries = checked(costs, 2, "the costs").to(at::kCPU, at::kDouble).contiguous();
  const auto cost = entries.accessor<double, 2>();
  const int64_t size = entries.size(0);
  std::vector<double> prices(size), distances;
  std::vector<int64_t> column_of(size, -1), row_of(size, -1), reached_from(size), open;
  for (int64_t start = 0; start < size; ++start) {
    distances.assign(size, std::numeric_limits<double>::infinity());
    open.resize(size);
    std::iota(open.begin(), open.end(), 0);
    std::vector<int64_t> closed;
    double offset = 0;
    for (int64_t row = start; row >= 0;) {
      auto nearest = open.begin();
      for (auto next = open.begin(); next != open.end(); ++next) {
        if (const double distance = offset + cost[row][*next] - prices[*next]; distance < distances[*next]) {
          distances[*next] = distance;
          reached_from[*next] = row;
        }
        if (distances[*next] < distances[*nearest]) nearest = next;
      }
      const int64_t column = closed.emplace_back(*nearest);
      open.erase(nearest);
      row = row_of[column];
      if (row >= 0) offset = distances[column] - cost[row][column] + prices[column];
    }
    for (const int64_t column : closed) prices[column] += distances[column] - distances[closed.back()];
    for (int64_t column = closed.back(); column >= 0;) {
      row_of[column] = reached_from[column];
      std::swap(column, column_of[reached_from[column]]);
    }
  }
  return at::tensor(column_of);
}

}  // namespace abrupt::solvers

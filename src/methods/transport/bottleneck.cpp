#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "abrupt/solvers/transport.hpp"
#include "core/device.hpp"
#include "methods/transport/flow.hpp"
#include "solvers/arguments.hpp"

namespace abrupt {
namespace {

using solvers::BitMatrix;
using solvers::Flow;

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// A contiguous fp64 matrix on the CPU.
struct CostMatrix {
  const double* entries;
  int64_t rows, columns;

  const double* row(int64_t index) const { return entries + index * columns; }
  int64_t grain() const { return 1 + (1 << 16) / columns; }
};

void admit_up_to(double threshold, const CostMatrix& costs, BitMatrix& edges) {
  at::parallel_for(0, costs.rows, costs.grain(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t first = 0; first < costs.columns; first += 64) {
        const double* cost = costs.row(i) + first;
        uint64_t word = 0;
        for (int64_t bit = std::min<int64_t>(64, costs.columns - first); bit-- > 0;)
          word = 2 * word + (cost[bit] <= threshold ? 1 : 0);
        edges.row(i)[first / 64] = word;
      }
    }
  });
}

/// No threshold below this lets more mass through.
double cheapest_across(const Flow::Cut& cut, const CostMatrix& costs) {
  const auto over = [&](int64_t begin, int64_t end, double least) {
    for (int64_t index = begin; index < end; ++index) {
      for (const int64_t column : cut.columns) least = std::min(least, costs.row(cut.rows[index])[column]);
    }
    return least;
  };
  return at::parallel_reduce(0, std::ssize(cut.rows), costs.grain(), unbounded, over,
                             [](double left, double right) { return std::min(left, right); });
}

BottleneckSummary summary_of(const Flow& flow, const CostMatrix& costs, double total) {
  std::vector<int64_t> sources, targets;
  std::vector<double> masses;
  double largest = -unbounded;
  for (const auto& [row, column, amount] : flow.shipments()) {
    sources.push_back(row);
    targets.push_back(column);
    masses.push_back(amount / total);
    largest = std::max(largest, costs.row(row)[column]);
  }
  return {largest, at::tensor(sources), at::tensor(targets), at::tensor(masses)};
}

void check_pairs(int64_t rows, int64_t columns) {
  if (rows * columns <= bottleneck_pair_limit) return;
  throw InputError(rows, " × ", columns, " pairs of points are past the bottleneck's limit of ", bottleneck_pair_limit,
                   "; take a sample, or use low-rank transport");
}

/// An fp64 matrix with an entry for each pair. Refuses one that the memory cannot hold.
at::Tensor room_for_distances(int64_t rows, int64_t columns) {
  const auto bytes = static_cast<double>(rows * columns * sizeof(double));
  const auto refusal = [&] {
    return InputError("the distances of ", rows, " × ", columns, " pairs of points take ", std::llround(bytes / 1e6),
                      " MB, which is more memory than this process can have; take a sample, or use low-rank transport");
  };
  if (bytes > memory_bytes(at::kCPU)) throw refusal();
  try {
    return at::empty({rows, columns}, at::kDouble);
  } catch (const c10::Error&) {  // under a limit on the address space, say
    throw refusal();
  }
}

std::vector<double> vector_of(const at::Tensor& values) {
  return {values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel()};
}

}  // namespace

BottleneckSummary bottleneck_transport(const at::Tensor& costs, const at::Tensor& source_weights,
                                       const at::Tensor& target_weights) {
  const at::Tensor entries = solvers::checked(costs, 2, "the costs").to(at::kCPU, at::kDouble).contiguous();
  const CostMatrix matrix = {entries.const_data_ptr<double>(), entries.size(0), entries.size(1)};
  check_pairs(matrix.rows, matrix.columns);
  const auto near_one = [&](const at::Tensor& given, int64_t count) {  // by a power of two, which rounds nothing
    const at::Tensor weights = solvers::checked_weights(given, count, entries);
    return weights / std::ldexp(1.0, std::ilogb(weights.max().item<double>()));
  };
  const at::Tensor a = near_one(source_weights, matrix.rows), b = near_one(target_weights, matrix.columns);
  const auto total = (a.sum() * b.sum()).item<double>();
  // Each side times the other's total, which keeps whole numbers whole.
  Flow partial(vector_of(a * b.sum()), vector_of(b * a.sum()), 1e-12 * total);

  // Bisection, in which a threshold that is too low leaves a flow to go on from, and both kinds tighten their bound.
  BitMatrix edges(matrix.rows, matrix.columns);
  auto low = entries.min().item<double>(), high = entries.max().item<double>();
  BottleneckSummary best;
  while (low < high || !best.masses.defined()) {
    admit_up_to(low < high ? std::min(std::midpoint(low, high), std::nextafter(high, low)) : high, matrix, edges);
    Flow flow = partial;
    if (const std::optional<Flow::Cut> cut = flow.maximize(edges)) {
      low = cheapest_across(*cut, matrix);
      partial = std::move(flow);
    } else {
      best = summary_of(flow, matrix, total);
      high = best.cost;
    }
  }
  return best;
}

BottleneckSummary bottleneck_transport(const Cloud& source, const Cloud& target) {
  const at::Tensor x = solvers::checked(source.points, 2, "the source's points").to(at::kCPU, at::kDouble).contiguous();
  const at::Tensor y = solvers::checked(target.points, 2, "the target's points").to(x.options()).t().contiguous();
  const int64_t rows = x.size(0), axes = x.size(1), columns = y.size(1);
  if (axes != y.size(0)) throw InputError("the source has ", axes, " coordinates, but the target has ", y.size(0));
  check_pairs(rows, columns);
  // From differences, since a product of matrices would lose the small distances.
  const at::Tensor squares = room_for_distances(rows, columns);
  const double *from = x.const_data_ptr<double>(), *to = y.const_data_ptr<double>();
  double* const first = squares.data_ptr<double>();
  at::parallel_for(0, rows, 1 + (1 << 16) / columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      double* square = first + i * columns;
      std::fill_n(square, columns, 0.0);
      for (int64_t axis = 0; axis < axes; ++axis) {
        const double own = from[i * axes + axis], *other = to + axis * columns;
        for (int64_t j = 0; j < columns; ++j) square[j] += (own - other[j]) * (own - other[j]);
      }
    }
  });
  return bottleneck_transport(squares.sqrt_(), source.weights, target.weights);
}

}  // namespace abrupt

#include "methods/transport/flow.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace abrupt::solvers {
namespace {

/// The first column in both sets, or −1.
int64_t first_in_both(std::span<const uint64_t> left, std::span<const uint64_t> right) {
  for (int64_t word = 0; word < std::ssize(left); ++word) {
    if (const uint64_t both = left[word] & right[word]) return 64 * word + std::countr_zero(both);
  }
  return -1;
}

uint64_t bit_of(int64_t column) { return uint64_t{1} << (column % 64); }

}  // namespace

Flow::Flow(std::vector<double> supplies, std::vector<double> demands, double negligible)
    : supplies_(std::move(supplies)),
      demands_(std::move(demands)),
      negligible_(negligible),
      by_column_(demands_.size()) {}

std::optional<Flow::Cut> Flow::maximize(const BitMatrix& edges) {
  while (find_levels(edges)) {
    for (int64_t row = 0; row < std::ssize(supplies_); ++row) {
      if (row_levels_[row] == 0) send_from(row, edges);
    }
  }
  if (std::ranges::max(supplies_) <= negligible_ || std::ranges::max(demands_) <= negligible_) return std::nullopt;
  Cut cut;
  for (int64_t row = 0; row < std::ssize(supplies_); ++row) {
    if (row_levels_[row] >= 0) cut.rows.push_back(row);
  }
  for (int64_t column = 0; column < std::ssize(demands_); ++column) {
    if ((reached_[column / 64] & bit_of(column)) == 0) cut.columns.push_back(column);
  }
  return cut;
}

bool Flow::find_levels(const BitMatrix& edges) {
  row_levels_.assign(supplies_.size(), -1);
  column_levels_.clear();
  reached_.assign(edges.row(0).size(), 0);
  std::vector<int64_t> frontier;
  const auto visit = [&](int64_t row) {
    if (row_levels_[row] >= 0) return;
    row_levels_[row] = std::ssize(column_levels_);
    frontier.push_back(row);
  };
  for (int64_t row = 0; row < std::ssize(supplies_); ++row) {
    if (supplies_[row] > negligible_) visit(row);
  }
  bool found_demand = false;
  while (!frontier.empty()) {
    ColumnSet& level = column_levels_.emplace_back(reached_.size());
    for (const int64_t row : std::exchange(frontier, {}))
      std::ranges::transform(level, edges.row(row), level.begin(), std::bit_or());
    for (int64_t word = 0; word < std::ssize(level); ++word) {
      level[word] &= ~reached_[word];
      reached_[word] |= level[word];
      for (uint64_t left = level[word]; left != 0; left &= left - 1) {
        const int64_t column = 64 * word + std::countr_zero(left);
        found_demand |= demands_[column] > negligible_;
        for (const Shipment& received : by_column_[column]) visit(received.row);
      }
    }
  }
  return found_demand;
}

void Flow::send_from(int64_t source, const BitMatrix& edges) {
  std::vector<int64_t> rows = {source}, columns;
  while (!rows.empty() && supplies_[source] > negligible_) {
    const int64_t level = std::ssize(rows) - 1;
    columns.resize(level);
    const int64_t column = first_in_both(edges.row(rows.back()), column_levels_[level]);
    if (column < 0) {
      row_levels_[rows.back()] = -1;
      rows.pop_back();
      continue;
    }
    columns.push_back(column);
    if (demands_[column] > negligible_) {
      augment(rows, columns);
      rows.resize(1);
      continue;
    }
    const auto& received = by_column_[column];
    const auto back = std::ranges::find(received, level + 1, [&](const Shipment& one) { return row_levels_[one.row]; });
    if (back == received.end()) {
      column_levels_[level][column / 64] &= ~bit_of(column);
    } else {
      rows.push_back(back->row);
    }
  }
}

void Flow::augment(const std::vector<int64_t>& rows, const std::vector<int64_t>& columns) {
  double amount = std::min(supplies_[rows.front()], demands_[columns.back()]);
  for (size_t k = 1; k < rows.size(); ++k) amount = std::min(amount, shipment(rows[k], columns[k - 1]).amount);
  supplies_[rows.front()] -= amount;
  demands_[columns.back()] -= amount;
  for (size_t k = 0; k < rows.size(); ++k) {
    shipment(rows[k], columns[k]).amount += amount;
    if (k == 0) continue;
    shipment(rows[k], columns[k - 1]).amount -= amount;
    std::erase_if(by_column_[columns[k - 1]], [&](const Shipment& one) { return one.amount <= negligible_; });
  }
}

Flow::Shipment& Flow::shipment(int64_t row, int64_t column) {
  std::vector<Shipment>& received = by_column_[column];
  const auto found = std::ranges::find(received, row, &Shipment::row);
  return found != received.end() ? *found : received.emplace_back(Shipment{row, column, 0});
}

std::vector<Flow::Shipment> Flow::shipments() const {
  std::vector<Shipment> all;
  for (const auto& received : by_column_) all.insert(all.end(), received.begin(), received.end());
  std::ranges::stable_sort(all, {}, &Shipment::row);
  return all;
}

}  // namespace abrupt::solvers

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace abrupt::solvers {

/// Each row is a set of columns, 64 to a word.
class BitMatrix {
 public:
  BitMatrix(int64_t rows, int64_t columns) : words_((columns + 63) / 64), bits_(rows * words_) {}

  std::span<uint64_t> row(int64_t index) { return std::span(bits_).subspan(index * words_, words_); }
  std::span<const uint64_t> row(int64_t index) const { return std::span(bits_).subspan(index * words_, words_); }

 private:
  int64_t words_;
  std::vector<uint64_t> bits_;
};

/// A flow from rows with supplies to columns with demands, along edges of unlimited capacity.
class Flow {
 public:
  struct Shipment {
    int64_t row, column;
    double amount;
  };
  /// The rows that unsent supply can reach, and the columns that it cannot.
  struct Cut {
    std::vector<int64_t> rows, columns;
  };

  /// An amount up to `negligible` counts as none.
  Flow(std::vector<double> supplies, std::vector<double> demands, double negligible);

  /// Dinic's algorithm, from the present flow, whose edges must be among these. Returns a cut unless all is sent.
  std::optional<Cut> maximize(const BitMatrix& edges);

  /// Sorted by row.
  std::vector<Shipment> shipments() const;

 private:
  using ColumnSet = std::vector<uint64_t>;

  /// Fills the levels by a breadth-first search. Returns whether it reached a demand.
  bool find_levels(const BitMatrix& edges);
  void send_from(int64_t source, const BitMatrix& edges);
  /// Forwards from each row of the path to its column, and back from that column to the next row.
  void augment(const std::vector<int64_t>& rows, const std::vector<int64_t>& columns);
  Shipment& shipment(int64_t row, int64_t column);

  std::vector<double> supplies_, demands_;  // what is left of them
  double negligible_;
  std::vector<std::vector<Shipment>> by_column_;
  std::vector<int64_t> row_levels_;  // −1 where the search has not been, or has found a dead end
  std::vector<ColumnSet> column_levels_;
  ColumnSet reached_;
};

}  // namespace abrupt::solvers

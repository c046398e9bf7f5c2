#include <ATen/ops/zeros.h>

#include "abrupt/analysis/analyses.hpp"
#include "analysis/batches.hpp"
#include "analysis/columns.hpp"
#include "analysis/heads.hpp"

namespace abrupt::analysis {
namespace {

/// Two rows hidden but for one entry each, [rows × columns].
at::Tensor structured_mask(int64_t rows, int64_t columns) {
  const auto hidden = at::zeros({rows, columns}, at::kBool);
  for (const int64_t row : {rows / 3, 2 * rows / 3}) {
    hidden[row].fill_(true);
    hidden[row][row % columns].fill_(false);
  }
  return hidden.flatten();
}

void add_rows(Table& table, const Json& labels, const Table& heads) {
  for (const auto& head : heads) table.emplace_back(labels).update(head);
}

}  // namespace

Table attention(const Transformer& model, const Batch& batch, std::optional<int64_t> columns) {
  const auto heads = describe_heads(model, batch, columns);
  Table table;
  add_rows(table, {{"mask", "random"}}, heads);
  if (!columns) return table;

  const auto hidden = structured_mask(matrices(batch, *columns).size(1), *columns);
  auto structured = describe_heads(
      model, MatrixCompletion::encode(batch.targets, hidden.expand_as(batch.targets).contiguous()), columns);
  for (size_t head = 0; head < heads.size(); ++head) structured[head]["kind"] = heads[head]["kind"];
  add_rows(table, {{"mask", "structured"}, {"hidden", integers(hidden.nonzero())}}, structured);
  return table;
}

}  // namespace abrupt::analysis

#include "methods/causal/tasks/table.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "abrupt/core/error.hpp"

namespace abrupt::causal {
namespace {

constexpr int64_t least_rows = 30, least_rows_a_column = 5;

Inputs inputs_of(const at::Tensor& rows, const at::Tensor& causes) {
  return {{}, rows.unsqueeze(2), causes.expand({rows.size(0), -1, -1})};
}

}  // namespace

Data checked_cells(const Data& data) {
  const auto& [columns, given] = data;
  if (!given.defined() || given.dim() != 2 || given.size(1) != std::ssize(columns))
    throw InputError("the values must be [row, column], with a column for each of the ", columns.size(), " names");
  const at::Tensor values = given.detach().to(at::kCPU, at::kDouble).contiguous();
  if (const at::Tensor gaps = ~values.isfinite(); gaps.any().item<bool>()) {
    const auto place = gaps.to(at::kByte).argmax().item<int64_t>(), width = std::ssize(columns);
    throw InputError("the column ", columns[place % width], " has a missing or infinite value in row ", place / width,
                     ", counted from 0");
  }
  std::set<std::string> seen;
  for (const std::string& name : columns) {
    if (!seen.insert(name).second) throw InputError("two columns are named ", name);
  }
  return {columns, values};
}

Data checked(const Data& data) {
  const auto [columns, values] = checked_cells(data);
  const int64_t rows = values.size(0), count = values.size(1);
  if (count < 2) throw InputError("the table is too small: it needs at least 2 columns, but has ", count);
  if (count > most_variables) throw InputError("the table has ", count, " columns, but the limit is ", most_variables);
  if (values.numel() > most_cells)
    throw InputError("the table has ", values.numel(), " cells, but the limit is ", most_cells);
  if (const int64_t needed = std::max(least_rows, least_rows_a_column * count); rows < needed)
    throw InputError("the table is too small: ", count, " columns need at least ", needed, " rows, but it has ", rows);
  const at::Tensor spans = values.amax(0) - values.amin(0);
  for (int64_t place = 0; place < count; ++place) {
    if (spans[place].item<double>() == 0)
      throw InputError("the column ", columns[place], " is constant, so it shows no cause or effect; leave it out");
  }
  return {columns, values.clone()};
}

TableTask::TableTask(Problem problem, double held_out_fraction, uint64_t seed)
    : problem_(std::move(problem)), scale_(problem_.data.values) {
  const int64_t count = problem_.data.values.size(0), variables = problem_.data.values.size(1);
  held_out_ = std::clamp<int64_t>(std::llround(held_out_fraction * static_cast<double>(count)), 1, count - 1);
  const at::Tensor shuffle = at::tensor(Random(seed, "table").permutation(count));
  rows_ = scale_.standardize(problem_.data.values).index_select(0, shuffle);

  info_ = {.dimensions = {.positions = variables,
                          .features = 1,
                          .why_no_transformer =
                              "but must be fip for this task, since a transformer would see the cell that it predicts"},
           .splits = {{"train", count - held_out_}, {"held_out", held_out_}},
           .floors = {{"predict the mean", "loss", rows_of("held_out").square().mean().item<double>()},
                      {"linear fit", "loss", linear_fit_loss()}}};
  if (!problem_.noise.defined()) return;
  const at::Tensor noise = problem_.noise.index_select(0, shuffle.slice(0, 0, held_out_)) / scale_.deviation;
  info_.floors.push_back({"true mechanisms", "loss", noise.square().mean().item<double>()});
}

std::unique_ptr<Task> TableTask::remembered(const Json& key, const std::function<TableTask()>& make) {
  static std::mutex mutex;
  static Json last_key;
  static std::optional<TableTask> last;
  const std::scoped_lock lock(mutex);
  if (!last || key != last_key) {
    last = make();
    last_key = key;
  }
  return std::make_unique<TableTask>(*last);
}

at::Tensor TableTask::rows_of(const std::string& split) const {
  return split == "train" ? rows_.slice(0, held_out_) : rows_.slice(0, 0, held_out_);
}

double TableTask::linear_fit_loss() const {
  const at::Tensor trained = rows_of("train").to(at::kDouble), tested = rows_of("held_out").to(at::kDouble);
  const at::Tensor moments = trained.t().mm(trained) / trained.size(0), read = problem_.causes.to(at::kDouble);
  // One system for each effect, in which the ridge alone speaks of what that may not read.
  const at::Tensor systems =
      moments * read.unsqueeze(1) * read.unsqueeze(2) + 1e-10 * at::eye(read.size(0), at::kDouble);
  const at::Tensor weights = at::linalg_solve(systems, (moments * read).unsqueeze(2)).squeeze(2);
  return (tested - tested.mm(weights.t())).square().mean().item<double>();
}

std::function<at::Tensor(const at::Tensor&)> TableTask::mechanisms_of(const Model& model) const {
  const Model in_fp32 = model.with_weights({}, {model.compute().device, Precision::fp32, model.compute().kernels});
  return [in_fp32, causes = problem_.causes](const at::Tensor& rows) {
    return in_fp32.forward(inputs_of(rows, causes)).squeeze(2).cpu();
  };
}

Batch TableTask::batch(const std::string& split, std::span<Example> examples) const {
  std::vector<int64_t> places(examples.size());
  std::ranges::transform(examples, places.begin(), &Example::index);
  const at::Tensor rows = rows_of(split).index_select(0, at::tensor(places));
  const Inputs read = inputs_of(rows, problem_.causes);
  return {.targets = rows, .features = read.features, .attention_mask = read.attention_mask};
}

Relations TableTask::relations(const Batch& /*batch*/) const {
  if (!problem_.truth.defined()) return {.kinds = {{"possible_cause", problem_.causes.unsqueeze(0)}}};
  return {.kinds = {{"parent", problem_.truth.unsqueeze(0)}}, .ideal = {"parent"}};
}

int64_t most_graph_rows(int64_t variables) { return std::clamp<int64_t>(100'000 / (variables * variables), 64, 1000); }

at::Tensor TableTask::graph_rows() const { return rows_of("train").slice(0, 0, most_graph_rows(rows_.size(1))); }

}  // namespace abrupt::causal

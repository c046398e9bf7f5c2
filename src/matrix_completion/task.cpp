#include "abrupt/matrix_completion/task.hpp"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "abrupt/core/error.hpp"
#include "matrix_completion/entry_distribution.hpp"
#include "matrix_completion/options_json.hpp"

namespace abrupt {
namespace {

constexpr int64_t token_of_zero = 1001;
constexpr double tokens_per_unit = 100;

double draw_factor(Random& random, const MatrixCompletionOptions& options) {
  if (options.distribution == Distribution::normal) return options.scale * random.normal();
  const double centred = 2 * random.uniform() - 1;
  if (options.distribution == Distribution::uniform) return options.scale * centred;
  return options.scale * std::copysign(std::log1p(-std::abs(centred)), centred);
}

std::string split_of(int64_t side) { return detail::concat(side, "x", side); }

void read_variants(Fields& fields, MatrixCompletionOptions& options) {
  const std::vector<int64_t>& sizes = options.sizes;
  fields.read("sizes", options.sizes, between(1, 1024));
  for (const int64_t side : sizes) {
    if (side < options.rank) fields.refuse("sizes", detail::concat("but task.rank is ", options.rank));
    if (std::ranges::count(sizes, side) > 1) fields.refuse("sizes", detail::concat("which has ", side, " twice"));
  }
  if (!sizes.empty() && (options.rows != options.columns || std::ranges::count(sizes, options.rows) == 0)) {
    fields.refuse("sizes", detail::concat("but the held-out matrices are ", options.rows, " × ", options.columns,
                                          "; set task.rows and task.columns to one of the sizes"));
  }
  fields.read("masked_loss_only", options.masked_loss_only);
  if (options.masked_loss_only && options.mask_probability == 0) {
    fields.refuse("masked_loss_only", "but task.mask_probability is 0, so there would be no loss");
  }
}

MatrixCompletionOptions of_side(MatrixCompletionOptions options, int64_t side) {
  options.rows = options.columns = side;
  options.sizes.clear();
  return options;
}

/// Gives each size a split, with the floors and the watched curves of the held-out one.
TaskInfo with_sizes(TaskInfo info, const std::vector<int64_t>& sizes) {
  const std::vector<Floor> floors = info.floors;
  const std::vector<Watch> drops = info.drops;
  for (const int64_t side : sizes) {
    const std::string split = split_of(side), prefix = split + "/";
    info.dimensions.positions = std::max(info.dimensions.positions, side * side);
    info.splits[split] = std::nullopt;
    for (const auto& [name, metric, value] : floors) info.floors.push_back({name, prefix + metric, value});
    for (const auto& [metric, direction] : drops) info.drops.push_back({prefix + metric, direction});
  }
  return info;
}

/// An entry is a sum of `rank` products of two independent factors of mean 0, and is then clamped.
double entry_variance(const MatrixCompletionOptions& options) {
  constexpr int64_t largest = token_of_zero - 1;  // in hundredths
  constexpr double clamp = static_cast<double>(largest) / tokens_per_unit;
  const auto rank = static_cast<double>(options.rank);
  const double unclamped = rank * std::pow(factor_variance(options), 2);
  const bool stays_within =
      options.distribution == Distribution::uniform && rank * options.scale * options.scale <= clamp;
  if (stays_within || clamp >= 20 * std::sqrt(unclamped)) return unclamped;

  // Every batch asks for the task's info, and the convolution takes about a millisecond.
  thread_local std::map<std::tuple<int64_t, Distribution, double>, double> known;
  const auto [entry, is_new] = known.try_emplace({options.rank, options.distribution, options.scale}, 0);
  if (!is_new) return entry->second;
  int64_t hundredths = -largest;
  for (const double probability : entry_distribution(options, largest))
    entry->second += probability * std::pow(static_cast<double>(hundredths++) / tokens_per_unit, 2);
  return entry->second;
}

std::vector<float> token_values() {
  std::vector<float> values(MatrixCompletion::vocabulary, std::numeric_limits<float>::quiet_NaN());
  for (int64_t token = 1; token < std::ssize(values); ++token) {
    values[token] = static_cast<float>(static_cast<double>(token - token_of_zero) / tokens_per_unit);
  }
  return values;
}

}  // namespace

double factor_variance(const MatrixCompletionOptions& options) {
  const double square = options.scale * options.scale;
  if (options.distribution == Distribution::uniform) return square / 3;
  return options.distribution == Distribution::normal ? square : 2 * square;
}

std::vector<double> draw_factors(Random& random, const MatrixCompletionOptions& options) {
  std::vector<double> factors((options.rows + options.columns) * options.rank);
  for (double& factor : factors) factor = draw_factor(random, options);
  return factors;
}

void read_matrices(Fields& fields, MatrixCompletionOptions& options) {
  fields.read("rows", options.rows, between(1, 1024));
  fields.read("columns", options.columns, between(1, 1024));
  fields.read("rank", options.rank, at_least(1));
  if (options.rank > std::min(options.rows, options.columns)) {
    fields.refuse("rank", detail::concat("more than a ", options.rows, " × ", options.columns, " matrix can have"));
  }
  fields.read("mask_probability", options.mask_probability, between(0, 1));
  fields.nest("factors", [&](Fields& factors) {
    factors.choose("distribution", options.distribution, {"uniform", "normal", "laplace"});
    factors.read("scale", options.scale, {.low = 0, .high = 1e6, .excludes_low = true});
  });
}

MatrixCompletion::MatrixCompletion(MatrixCompletionOptions options) : options_(std::move(options)) {
  Fields check(Json::object(), "task");
  read_matrices(check, options_);
  read_variants(check, options_);
}

TaskInfo MatrixCompletion::info() const {
  const double variance = entry_variance(options_);
  const TaskInfo one_size = {
      .dimensions = {.vocabulary = vocabulary,
                     .positions = options_.rows * options_.columns,
                     .token_values = token_values()},
      .floors = {{"copy", "loss_masked", variance},
                 {"copy", "loss", (options_.masked_loss_only ? 1 : options_.mask_probability) * variance},
                 {"predict the mean", "loss", variance},
                 {"predict the mean", "loss_observed", variance}},
      .drops = {{"loss_masked", Direction::down}}};
  return with_sizes(one_size, options_.sizes);
}

Batch MatrixCompletion::batch(const std::string& split, std::span<Example> examples) const {
  if (const std::vector<int64_t>& sizes = options_.sizes; !sizes.empty() && !examples.empty()) {
    const bool drawn = split == "train";
    return MatrixCompletion(drawn ? of_side(options_, sizes[examples.front().random.below(std::ssize(sizes))])
                                  : matrices_in(options_, split))
        .batch(split, examples);
  }
  const int64_t rank = options_.rank;
  const at::Tensor values = at::empty({std::ssize(examples), options_.rows * options_.columns}, at::kDouble);
  const at::Tensor hidden = at::empty(values.sizes(), at::kBool);
  auto* value = values.data_ptr<double>();
  auto* is_hidden = hidden.data_ptr<bool>();
  for (Example& example : examples) {
    const std::vector<double> factors = draw_factors(example.random, options_);
    for (int64_t row = 0; row < options_.rows; ++row) {
      const double* left = &factors[row * rank];
      for (int64_t column = 0; column < options_.columns; ++column) {
        *value++ = std::inner_product(left, left + rank, &factors[(options_.rows + column) * rank], 0.0);
        *is_hidden++ = example.random.uniform() < options_.mask_probability;
      }
    }
  }
  Batch batch = encode(values, hidden);
  if (options_.masked_loss_only) batch.weights = hidden.to(at::kFloat);
  return batch;
}

Batch MatrixCompletion::encode(const at::Tensor& values, const at::Tensor& hidden) {
  if (values.dim() != 2 || values.sizes() != hidden.sizes()) {
    throw InputError("matrices and their masks must both be [batch, entries], not ", values.sizes(), " and ",
                     hidden.sizes());
  }
  const at::Tensor exact = values.detach().to(at::kCPU, at::kDouble).contiguous();
  const at::Tensor masked = hidden.to(at::kCPU, at::kBool).contiguous();
  Batch batch{.tokens = at::empty(exact.sizes(), at::kLong),
              .targets = at::empty(exact.sizes(), at::kFloat),
              .groups = {{"observed", masked.logical_not()}, {"masked", masked}}};
  const std::span entries(exact.const_data_ptr<double>(), exact.numel());
  const auto* is_hidden = masked.const_data_ptr<bool>();
  auto* token = batch.tokens.data_ptr<int64_t>();
  auto* target = batch.targets.data_ptr<float>();
  int64_t& clamped = batch.counts["clamped"];
  for (const double entry : entries) {
    if (!std::isfinite(entry)) throw InputError("a matrix entry is ", entry, ", but must be finite");
    const double rounded = std::nearbyint(entry * tokens_per_unit);
    const double kept = std::clamp(rounded, -largest_value * tokens_per_unit, largest_value * tokens_per_unit);
    clamped += kept != rounded ? 1 : 0;
    *token++ = *is_hidden++ ? mask_token : token_of_zero + static_cast<int64_t>(kept);
    *target++ = static_cast<float>(kept / tokens_per_unit);
  }
  return batch;
}

MatrixCompletionOptions matrices_in(const MatrixCompletionOptions& options, const std::string& split) {
  if (options.sizes.empty()) return options;
  const auto side = std::ranges::find(options.sizes, split, split_of);
  return of_side(options, side != options.sizes.end() ? *side : options.rows);
}

std::unique_ptr<Task> read_matrix_completion(Fields& fields, uint64_t /*seed*/) {
  MatrixCompletionOptions options;
  read_matrices(fields, options);
  read_variants(fields, options);
  return std::make_unique<MatrixCompletion>(options);
}

}  // namespace abrupt

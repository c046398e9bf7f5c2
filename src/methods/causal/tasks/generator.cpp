#include "methods/causal/tasks/generator.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/abs.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/special_log_ndtr.h>
#include <ATen/ops/tanh.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "abrupt/core/error.hpp"
#include "core/random_tensors.hpp"
#include "methods/causal/tasks/graph.hpp"

namespace abrupt::causal {
namespace {

constexpr int64_t fourier_features = 100;

/// Each is an earlier place and a later one.
using Links = std::vector<std::pair<int64_t, int64_t>>;

Links erdos_renyi(int64_t variables, int64_t edges_each, Random& random) {
  const double chance = std::min(0.99, 2 * static_cast<double>(edges_each) / static_cast<double>(variables - 1));
  Links links;
  for (int64_t later = 1; later < variables; ++later) {
    for (int64_t earlier = 0; earlier < later; ++earlier) {
      if (random.uniform() < chance) links.emplace_back(earlier, later);
    }
  }
  return links;
}

/// Barabási and Albert's: each new node joins earlier ones, with chances in proportion to their degree plus 1.
Links scale_free(int64_t variables, int64_t edges_each, Random& random) {
  Links links;
  std::vector<int64_t> appeal(variables, 1);
  for (int64_t node = 1; node < variables; ++node) {
    std::vector<int64_t> left(appeal.begin(), appeal.begin() + node);
    for (int64_t edge = 0; edge < std::min(edges_each, node); ++edge) {
      int64_t chosen = 0;
      for (int64_t ticket = random.below(std::reduce(left.begin(), left.end())); ticket >= left[chosen];)
        ticket -= left[chosen++];
      left[chosen] = 0;
      ++appeal[chosen];
      ++appeal[node];
      links.emplace_back(chosen, node);
    }
  }
  if (random.below(2) == 1) {
    for (auto& link : links) link = {variables - 1 - link.second, variables - 1 - link.first};
  }
  return links;
}

/// Whether it is the first kind. A coin is tossed in any case, so that the kinds share all else of a seed.
template <class Kind>
bool is_first(Kind kind, Random& random) {
  const bool by_coin = random.below(2) == 0;
  return kind == Kind::mixed ? by_coin : kind == Kind{};
}

/// Turns standard normal draws into draws of the same mean and variance from another distribution.
at::Tensor reshaped(const at::Tensor& normal, NoiseShape shape) {
  switch (shape) {
    case NoiseShape::uniform:
      return (normal / std::numbers::sqrt2).erf() * std::numbers::sqrt3;
    case NoiseShape::exponential:
      return -at::special_log_ndtr(normal) - 1;
    case NoiseShape::logistic:
      return (at::special_log_ndtr(normal) - at::special_log_ndtr(-normal)) * (std::numbers::sqrt3 / std::numbers::pi);
    default:
      return normal;
  }
}

}  // namespace

void read_generator(Fields& fields, GeneratorOptions& options) {
  fields.read("variables", options.variables, between(2, most_variables));
  fields.choose("mechanisms", options.mechanisms, {"linear", "fourier", "mixed", "varied"});
  fields.choose("graphs", options.graphs, {"erdos_renyi", "scale_free", "mixed"});
  fields.read("out_of_distribution", options.out_of_distribution);
}

RandomModel::RandomModel(const GeneratorOptions& options, Random& random)
    : is_linear_(is_first(options.mechanisms, random)), order_(random.permutation(options.variables)) {
  const int64_t count = options.variables, edges_each = 1 + random.below(3);
  parents_ = at::zeros({count, count}, at::kBool);
  auto is_parent = parents_.accessor<bool, 2>();
  const auto draw_links = is_first(options.graphs, random) ? erdos_renyi : scale_free;
  for (const auto& [earlier, later] : draw_links(count, edges_each, random))
    is_parent[order_[later]][order_[earlier]] = true;

  const auto uniform = [&](at::IntArrayRef shape, double low, double high) {
    return uniform_tensor(shape, low, high, random);
  };
  const bool wide = options.out_of_distribution;
  bool is_rough = false;
  if (options.mechanisms == MechanismKind::varied) {
    const int64_t kind = random.below(7);  // one linear, three Fourier, and a rough one for each activation
    is_linear_ = kind == 0;
    is_rough = kind > 3;
    if (is_rough) activation_ = std::array<Activation, 3>{at::cos, at::tanh, at::abs}[kind - 4];
    if (random.below(3) == 0) {
      for (int64_t variable = 0; variable < count; ++variable)
        noise_shapes_.push_back(static_cast<NoiseShape>(random.below(4)));
    }
  }
  biases_ = uniform({count}, -3, 3);
  deviations_ = uniform({is_linear_ ? 1 : count}, 0.2, 2);
  if (is_linear_) {
    weights_ = uniform({count, count}, wide ? 0.5 : 1, wide ? 4 : 3) * parents_;
    weights_ *= uniform({count, count}, -1, 1).sign();
    return;
  }
  frequencies_ = normal_tensor({fourier_features, count}, random);
  amplitudes_ = normal_tensor({fourier_features}, random) * std::sqrt(2.0 / fourier_features);
  phases_ = uniform({fourier_features}, 0, 2 * std::numbers::pi);
  if (is_rough) {
    phases_ -= std::numbers::pi;
    length_scales_ = uniform({count}, 1, 5) * parents_.sum(1).clamp_min(1).to(at::kDouble).sqrt();
    output_scales_ = uniform({count}, 2, 8);
    return;
  }
  length_scales_ = uniform({count}, wide ? 5 : 7, wide ? 12 : 10);
  output_scales_ = uniform({count}, wide ? 8 : 10, wide ? 22 : 20);
}

at::Tensor RandomModel::draw_noise(int64_t rows, Random& random) const {
  const at::Tensor noise = normal_tensor({rows, std::ssize(order_)}, random);
  for (int64_t variable = 0; variable < std::ssize(noise_shapes_); ++variable)
    noise.select(1, variable).copy_(reshaped(noise.select(1, variable), noise_shapes_[variable]));
  return noise * deviations_;
}

at::Tensor RandomModel::mechanism(int64_t variable, const at::Tensor& values) const {
  if (is_linear_) return values.mv(weights_[variable]) + biases_[variable];
  const at::Tensor frequencies = frequencies_ * parents_[variable] / length_scales_[variable];
  std::vector<at::Tensor> sums = values.split(4096);  // so that the features of many rows are never held at once
  for (at::Tensor& rows : sums) rows = activation_(at::addmm(phases_, rows, frequencies.t())).mv(amplitudes_);
  return at::cat(sums) * output_scales_[variable] + biases_[variable];
}

at::Tensor RandomModel::solve(const at::Tensor& noise, const std::map<int64_t, double>& held) const {
  at::Tensor values = noise.clone();
  for (const int64_t variable : order_) {
    const at::Tensor column = values.select(1, variable);
    held.contains(variable) ? column.fill_(held.at(variable)) : column.add_(mechanism(variable, values));
  }
  return values;
}

Scale::Scale(const at::Tensor& values) : mean(values.mean(-2, true)) {
  const at::Tensor centred = values - mean, largest = centred.abs().amax(-2, true);  // whose square may be out of range
  deviation = (centred / largest).square().mean(-2, true).sqrt() * largest;
  deviation.masked_fill_(values.amax(-2, true) == values.amin(-2, true), 1);
}

Generated generate(const GeneratorOptions& options, int64_t rows, uint64_t seed, const Assignments& held) {
  GeneratorOptions checked = options;
  Fields fields;
  read_generator(fields, checked);
  fields.read("rows", rows, between(1, static_cast<double>(most_cells) / static_cast<double>(options.variables)));

  Names columns;
  for (int64_t place = 0; place < options.variables; ++place) columns.push_back(detail::concat("x", place));
  std::map<int64_t, double> by_place;
  for (const auto& [name, value] : held) by_place[place_of(name, columns)] = value;
  Random random(seed, "causal model");
  const RandomModel model(options, random);
  const at::Tensor noise = model.draw_noise(rows, random);
  return {{columns, model.solve(noise, by_place)},
          noise,
          edges_of(model.parents(), columns),
          names_at(model.order(), columns)};
}

}  // namespace abrupt::causal

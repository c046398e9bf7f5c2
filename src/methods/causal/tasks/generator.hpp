#pragma once

#include <ATen/ops/cos.h>

#include "abrupt/core/fields.hpp"
#include "abrupt/core/random.hpp"
#include "abrupt/methods/causal/data.hpp"

namespace abrupt::causal {

constexpr int64_t most_variables = 200;
constexpr int64_t most_cells = 100'000'000;

void read_generator(Fields& fields, GeneratorOptions& options);

enum class NoiseShape { normal, uniform, exponential, logistic };

/// A random structural causal model. The order of its draws is part of the stored format.
class RandomModel {
 public:
  RandomModel(const GeneratorOptions& options, Random& random);

  /// bool [effect, cause]
  const at::Tensor& parents() const { return parents_; }
  const std::vector<int64_t>& order() const { return order_; }

  /// fp64 [row, variable], as are the values.
  at::Tensor draw_noise(int64_t rows, Random& random) const;
  /// The values that this noise leads to, with the `held` variables set.
  at::Tensor solve(const at::Tensor& noise, const std::map<int64_t, double>& held = {}) const;

 private:
  using Activation = at::Tensor (*)(const at::Tensor&);

  at::Tensor mechanism(int64_t variable, const at::Tensor& values) const;

  bool is_linear_;
  std::vector<int64_t> order_;
  at::Tensor parents_, biases_, deviations_;
  at::Tensor weights_;                            // [effect, cause], if it is linear
  at::Tensor frequencies_, phases_, amplitudes_;  // [feature, cause] and [feature], if not
  at::Tensor length_scales_, output_scales_;
  Activation activation_ = at::cos;
  std::vector<NoiseShape> noise_shapes_;  // of each variable, or empty if all are normal
};

/// The means and the deviations of the columns of `values` [..., row, column], with an axis of one row.
struct Scale {
  explicit Scale(const at::Tensor& values);

  at::Tensor standardize(const at::Tensor& values) const { return values.sub(mean).div(deviation).to(at::kFloat); }
  at::Tensor restore(const at::Tensor& standard) const { return mean.addcmul(standard.type_as(mean), deviation); }

  at::Tensor mean, deviation;  ///< 1 for a constant column
};

}  // namespace abrupt::causal

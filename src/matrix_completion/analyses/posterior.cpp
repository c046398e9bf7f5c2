#include "matrix_completion/analyses/posterior.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "matrix_completion/options_json.hpp"

namespace abrupt::analysis {
namespace {

using Vector = std::vector<double>;

/// Rounding to hundredths is taken for normal noise of the same variance.
constexpr double noise_variance = 0.01 * 0.01 / 12;
/// Of one trajectory. Larger factors need more to cross the posterior, and get shorter trajectories instead.
constexpr double most_steps = 5000;

double squared_norm(const Vector& vector) {
  return std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0);
}

/// An observed entry, and the rows of the factors whose product it is.
struct Observation {
  int64_t left, right;
  double value;
};

class Posterior {
 public:
  Posterior(const MatrixCompletionOptions& task, std::span<const double> shown) : task_(task) {
    double squares = 0;
    for (int64_t entry = 0; entry < std::ssize(shown); ++entry) {
      if (std::isnan(shown[entry])) continue;
      observations_.push_back({entry / task.columns, task.rows + entry % task.columns, shown[entry]});
      squares += shown[entry] * shown[entry];
    }
    // About ‖U‖² + ‖V‖², which bounds the likelihood's curvature. Judged from the data, so that no step depends on the
    // chain's state.
    const double variance = factor_variance(task);
    const double size = static_cast<double>((task.rows + task.columns) * task.rank) * variance + 2 * std::sqrt(squares);
    step_size_ = std::min(1.2 * std::sqrt(noise_variance / size), 0.1 * std::sqrt(variance));
    steps_ = static_cast<int64_t>(std::min(2 * std::sqrt(variance) / step_size_, most_steps));
  }

  double product(const Vector& factors, int64_t left, int64_t right) const {
    const double* row = &factors[left * task_.rank];
    const double sum = std::inner_product(row, row + task_.rank, &factors[right * task_.rank], 0.0);
    return std::clamp(sum, -MatrixCompletion::largest_value, MatrixCompletion::largest_value);
  }

  /// Follows one trajectory from `factors`, and moves them to its end if Metropolis accepts that.
  void advance(Vector& factors, Random& random) const {
    Vector moved = factors, momentum(factors.size()), gradient(factors.size());
    std::ranges::generate(momentum, [&] { return random.normal(); });
    const double step_size = step_size_ * (0.5 + 0.5 * random.uniform());
    double potential = energy(moved, gradient);
    const double before = potential + squared_norm(momentum) / 2;
    for (int64_t step = 0; step < steps_; ++step) {
      for (size_t i = 0; i < moved.size(); ++i) {
        momentum[i] -= (step == 0 ? 0.5 : 1) * step_size * gradient[i];
        moved[i] += step_size * momentum[i];
        if (task_.distribution == Distribution::uniform && std::abs(moved[i]) > task_.scale) {  // it is reflected
          moved[i] = std::copysign(2 * task_.scale, moved[i]) - moved[i];
          momentum[i] = -momentum[i];
        }
      }
      potential = energy(moved, gradient);
    }
    for (size_t i = 0; i < moved.size(); ++i) momentum[i] -= 0.5 * step_size * gradient[i];
    if (std::log(random.uniform()) < before - potential - squared_norm(momentum) / 2) factors = moved;
  }

  /// A label for each row of the factors, the same for those that observed entries link.
  std::vector<int64_t> components() const {
    std::vector<int64_t> labels(task_.rows + task_.columns);
    std::iota(labels.begin(), labels.end(), 0);
    for (const auto& [left, right, value] : observations_) {
      std::ranges::replace(labels, int64_t{labels[left]}, int64_t{labels[right]});
    }
    return labels;
  }

 private:
  /// The negative logarithm of the density, up to a constant, and its gradient.
  double energy(const Vector& factors, Vector& gradient) const {
    double sum = 0;
    std::ranges::fill(gradient, 0);
    for (size_t i = 0; i < factors.size() && task_.distribution != Distribution::uniform; ++i) {
      const double unit = factors[i] / task_.scale;
      const bool is_normal = task_.distribution == Distribution::normal;
      sum += is_normal ? unit * unit / 2 : std::abs(unit);
      gradient[i] = (is_normal ? unit : std::copysign(1.0, unit)) / task_.scale;
    }
    for (const auto& [left, right, value] : observations_) {
      const double error = product(factors, left, right) - value, slope = error * (1 / noise_variance);
      sum += error * slope / 2;
      for (int64_t k = 0, rank = task_.rank; k < rank; ++k) {
        gradient[left * rank + k] += slope * factors[right * rank + k];
        gradient[right * rank + k] += slope * factors[left * rank + k];
      }
    }
    return sum;
  }

  MatrixCompletionOptions task_;
  std::vector<Observation> observations_;
  double step_size_;
  int64_t steps_;
};

}  // namespace

Vector posterior_mean(const MatrixCompletionOptions& task, std::span<const double> shown, Vector factors,
                      Random& random, int64_t trajectories) {
  const Posterior posterior(task, shown);
  const std::vector<int64_t> components = posterior.components();
  Vector mean(shown.begin(), shown.end());
  std::ranges::replace_if(mean, [](double value) { return std::isnan(value); }, 0);
  for (int warm_up = 0; warm_up < 2; ++warm_up) posterior.advance(factors, random);
  for (int64_t trajectory = 0; trajectory < trajectories; ++trajectory) {
    posterior.advance(factors, random);
    for (int64_t entry = 0; entry < std::ssize(shown); ++entry) {
      const int64_t left = entry / task.columns, right = task.rows + entry % task.columns;
      // Either of two components could change its sign, which no trajectory does, so between them the mean is 0.
      if (!std::isnan(shown[entry]) || components[left] != components[right]) continue;
      mean[entry] += posterior.product(factors, left, right) / static_cast<double>(trajectories);
    }
  }
  return mean;
}

}  // namespace abrupt::analysis

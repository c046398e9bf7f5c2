#include "optim/whitening_keys.hpp"

#include <algorithm>
#include <cmath>

#include "abrupt/core/error.hpp"

namespace abrupt {

int64_t most_iterations(const Whitening& options) {
  constexpr double most = 100;
  const double growth = std::log(3 * options.beta);
  if (growth <= 0) return static_cast<int64_t>(most);
  // Its iterations stretch short rows blindly, and the last turns a singular value beyond √3 negative.
  if (options.method == WhiteningMethod::diagonal)
    return static_cast<int64_t>(std::min(1 + std::log(3) / 2 / growth, most));
  // Each iteration scales rounding errors by 3β. The sequential form's two factors round apart, and once that has grown
  // to their own size it diverges on a rank-deficient gradient.
  return static_cast<int64_t>(options.sequential ? std::min(std::log(1e5) / growth, most) : most);
}

WhiteningKeys::WhiteningKeys(Fields& fields, WhiteningMethod method) : options_{.method = method} {
  using enum WhiteningMethod;
  fields.choose("whitening", options_.method, {"newton_schulz", "diagonal", "quintic", "polar_express"});
  if (options_.method != newton_schulz) options_.iterations = options_.method == diagonal ? 2 : 5;
  if (options_.method == diagonal) options_.beta = 0.4;
  fields.read("iterations", options_.iterations, at_least(1));
  const double default_beta = options_.beta;
  // From √3 / 2 on, an iteration can turn a singular value negative.
  fields.read("beta", options_.beta, {.low = 0, .high = 0.85, .excludes_low = true});
  if (options_.beta != default_beta && options_.method != newton_schulz && options_.method != diagonal) {
    fields.refuse("beta", "but only the whitenings newton_schulz and diagonal have one");
  }
  fields.read("sequential", options_.sequential);
  if (options_.sequential && options_.method != newton_schulz) {
    fields.refuse("sequential", "but only the whitening newton_schulz can be");
  }
  if (const int64_t most = most_iterations(options_); options_.iterations > most) {
    fields.refuse("iterations",
                  detail::concat("but with this whitening, beta and sequential it must be at most ", most));
  }
  std::string precision = "run";
  fields.choose("precision", precision, {"run", "fp32", "bf16"});
  if (precision != "run") precision_ = precision == "bf16" ? Precision::bf16 : Precision::fp32;
}

Whitening WhiteningKeys::in_step(const StepInfo& info) const {
  Whitening options = options_;
  options.precision = precision_.value_or(info.precision);
  return options;
}

}  // namespace abrupt

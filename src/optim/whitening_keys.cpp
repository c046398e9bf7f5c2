#include "optim/whitening_keys.hpp"

#include <algorithm>
#include <cmath>

#include "abrupt/core/error.hpp"

namespace abrupt {
namespace {

/// A null stays null in a run's config, so a change of `optimizer.type` does not carry one rule's default to another.
template <class Enum>
std::optional<Enum> choose_or_null(Fields& fields, const std::string& key, const std::vector<std::string>& names) {
  if (Json none; fields.peek(key).is_null()) {
    fields.read(key, none);
    return std::nullopt;
  }
  Enum value{};
  fields.choose(key, value, names);
  return value;
}

bool is_cubic(WhiteningMethod method) {
  return method == WhiteningMethod::newton_schulz || method == WhiteningMethod::diagonal;
}

void read_cubic_keys(Fields& fields, Whitening& options) {
  const double default_beta = options.beta;
  // From √3 / 2 on, an iteration can turn a singular value negative.
  fields.read("beta", options.beta, {.low = 0, .high = 0.85, .excludes_low = true});
  if (options.beta != default_beta && !is_cubic(options.method)) {
    fields.refuse("beta", "but only the whitenings newton_schulz and diagonal have one");
  }
  fields.read("sequential", options.sequential);
  if (options.sequential && options.method != WhiteningMethod::newton_schulz) {
    fields.refuse("sequential", "but only the whitening newton_schulz can be");
  }
}

}  // namespace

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

WhiteningKeys::WhiteningKeys(Fields& fields, WhiteningMethod method) {
  using enum WhiteningMethod;
  options_.method =
      choose_or_null<WhiteningMethod>(fields, "whitening", {"newton_schulz", "diagonal", "quintic", "polar_express"})
          .value_or(method);
  if (options_.method != newton_schulz) options_.iterations = options_.method == diagonal ? 2 : 5;
  if (options_.method == diagonal) options_.beta = 0.4;
  fields.read("iterations", options_.iterations, at_least(1));
  // A rule that is cubic by default always has these keys, so that a stored config of it takes any whitening.
  if (is_cubic(method) || is_cubic(options_.method)) read_cubic_keys(fields, options_);
  if (const int64_t most = most_iterations(options_); options_.iterations > most) {
    fields.refuse("iterations",
                  detail::concat("but with this whitening, beta and sequential it must be at most ", most));
  }
  precision_ = choose_or_null<Precision>(fields, "precision", {"fp32", "bf16", "int16"});
}

Whitening WhiteningKeys::in_step(const StepInfo& info) const {
  Whitening options = options_;
  options.precision = precision_.value_or(info.precision);
  return options;
}

}  // namespace abrupt

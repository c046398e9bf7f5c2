#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <cmath>

#include "abrupt/core/error.hpp"
#include "tasks/prompted.hpp"

namespace abrupt {
namespace {

/// Integers from 1 to modulus − 1, then the sum of each with those just before it, modulo the modulus.
class MovingWindowSum : public Task {
 public:
  explicit MovingWindowSum(Fields& fields) {
    fields.read("length", layout_.length, between(2, 4096));
    fields.read("modulus", modulus_, between(2, 4096));
    fields.read("window", window_, at_least(1));
    if (window_ > layout_.length) {
      fields.refuse("window", detail::concat("more than ", fields.path_of("length"), " (", layout_.length, ")"));
    }
    fields.read("train_on_prompt", layout_.train_on_prompt);
    layout_.separator = modulus_;
    layout_.vocabulary = modulus_ + 1;
  }

  TaskInfo info() const override {
    Level rest;  // a running mean
    for (int64_t index = 1; index < layout_.length; ++index) {
      rest = mixed(1 / static_cast<double>(index), guessing_sum_of(std::min(index + 1, window_)), rest);
    }
    const double first_share = 1 / static_cast<double>(layout_.length);
    return layout_.info({{"guess", "", mixed(first_share, guessing_sum_of(1), rest)},
                         {"guess", "first", guessing_sum_of(1)},
                         {"guess", "rest", rest},
                         {"copy the first", "", mixed(first_share, {}, rest)}},
                        guessing_sum_of(1));
  }

  Batch batch(const std::string& /*split*/, std::span<Example> examples) const override {
    const at::Tensor integers = draw_integers(examples, layout_.length, modulus_ - 1);
    const at::Tensor totals = integers.cumsum(1);
    const at::Tensor sums = totals - at::constant_pad_nd(totals, {window_, 0}).slice(1, 0, layout_.length);
    const at::Tensor first = (at::arange(layout_.length) == 0).expand_as(integers);
    return layout_.batch(integers, sums % modulus_, {{"first", first}, {"rest", ~first}});
  }

  Relations relations(const Batch& batch) const override {
    Relations relations = Task::relations(batch);
    if (window_ > 1) relations.ideal.emplace_back("before_source");
    return relations;
  }

 private:
  /// No term is 0, so the residue 0 has a probability of its own, and the others share the rest.
  Level guessing_sum_of(int64_t terms) const {
    const auto others = static_cast<double>(modulus_ - 1);
    const double other = (1 - std::pow(-1 / others, terms)) / (others + 1);
    const Level whether_zero = guessing(std::array{1 - others * other, others * other});
    return {whether_zero.loss + others * other * std::log(others), std::max(1 - others * other, other)};
  }

  Prompted layout_ = {.length = 16};
  int64_t modulus_ = 17;
  int64_t window_ = 2;
};

}  // namespace

std::unique_ptr<Task> read_moving_window_sum(Fields& fields, uint64_t /*seed*/) {
  return std::make_unique<MovingWindowSum>(fields);
}

}  // namespace abrupt

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "tasks/prompted.hpp"

namespace abrupt {
namespace {

/// Takes the distribution of a count to that of the count plus 1 with that `probability`.
void add_one_at_random(std::vector<double>& counts, double probability) {
  counts.push_back(0);
  for (size_t count = counts.size() - 1; count > 0; --count) {
    counts[count] = std::lerp(counts[count], counts[count - 1], probability);
  }
  counts[0] *= 1 - probability;
}

/// Integers from 1 to the size of the alphabet, then how often each of them occurs.
class Histogram : public Task {
 public:
  explicit Histogram(Fields& fields) {
    fields.read("length", layout_.length, between(1, 4096));
    fields.read("alphabet", alphabet_, between(2, 4096));
    fields.read("train_on_prompt", layout_.train_on_prompt);
    layout_.vocabulary = std::max(layout_.length, alphabet_) + 1;
  }

  TaskInfo info() const override {
    const auto integers = static_cast<double>(alphabet_);
    // An integer that is new at a place recurs only after it. From the last place back, its count gains a term each
    // time.
    std::vector<double> counts = {1};  // the probabilities of 1, 2, …
    Level of_new;
    double new_places = 0;
    for (int64_t place = layout_.length - 1; place >= 0; --place) {
      const double is_new = std::pow(1 - 1 / integers, place);
      new_places += is_new;
      if (is_new > 0) of_new = mixed(is_new / new_places, guessing(counts), of_new);
      if (place > 0) add_one_at_random(counts, 1 / integers);
    }
    const double new_share = new_places / static_cast<double>(layout_.length);
    return layout_.info({{"guess", "", guessing(counts)},
                         {"repeat earlier counts", "", mixed(new_share, of_new, {})},
                         {"repeat earlier counts", "new", of_new}},
                        {std::log(integers), 1 / integers});
  }

  Batch batch(const std::string& /*split*/, std::span<Example> examples) const override {
    const at::Tensor integers = draw_integers(examples, layout_.length, alphabet_);
    const at::Tensor by_integer = at::zeros({integers.size(0), alphabet_ + 1}, at::kLong);
    const at::Tensor counts = by_integer.scatter_add(1, integers, at::ones_like(integers)).gather(1, integers);
    const at::Tensor places = at::arange(layout_.length).expand_as(integers);
    const at::Tensor is_new =
        by_integer.scatter_reduce(1, integers, places, "amin", false).gather(1, integers) == places;
    return layout_.batch(integers, counts, {{"new", is_new}, {"repeated", ~is_new}});
  }

  Relations relations(const Batch& batch) const override {
    Relations relations = Task::relations(batch);
    relations.ideal.emplace_back("like_source");
    return relations;
  }

 private:
  Prompted layout_ = {.length = 32, .separator = 0};
  int64_t alphabet_ = 16;
};

}  // namespace

std::unique_ptr<Task> read_histogram(Fields& fields, uint64_t /*seed*/) { return std::make_unique<Histogram>(fields); }

}  // namespace abrupt

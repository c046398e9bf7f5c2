#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>

#include <cmath>

#include "abrupt/core/fields.hpp"
#include "tasks/what_to_look_for.hpp"

namespace abrupt {
namespace {

/// Each sequence follows a Markov chain of its own, whose rows are drawn from a symmetric Dirichlet distribution.
class MarkovChain : public Task {
 public:
  explicit MarkovChain(Fields& fields) {
    fields.read("states", states_, between(2, 256));
    fields.read("length", length_, between(2, 4096));
    fields.read("concentration", concentration_, between(1e-6, 1e6));
    floors_ = simulated_floors();
  }

  TaskInfo info() const override {
    return {.dimensions = {.vocabulary = states_, .positions = length_, .outputs = states_, .causal = true},
            .floors = floors_};
  }

  Batch batch(const std::string& /*split*/, std::span<Example> examples) const override {
    const at::Tensor whole = at::empty({std::ssize(examples), length_ + 1}, at::kLong);
    auto* next = whole.data_ptr<int64_t>();
    for (Example& example : examples) {
      walk(example.random, [&](int64_t state, double) { *next++ = state; });
    }
    return {.tokens = whole.slice(1, 0, -1).contiguous(),
            .targets = whole.slice(1, 1).contiguous(),
            .loss = Loss::cross_entropy};
  }

  Relations relations(const Batch& batch) const override {
    Relations relations = sequence_relations(batch);
    relations.kinds.push_back(induction_relation(batch.tokens));
    relations.ideal = {"induction"};
    return relations;
  }

 private:
  /// Calls `visit(state, its probability given the states before)` for each place. Drawing from a row's counts so far
  /// plus the concentration, as from Pólya's urn, is the same as drawing the row first.
  template <class Visit>
  void walk(Random& random, const Visit& visit) const {
    std::vector<std::vector<int64_t>> successors(states_);
    int64_t state = random.below(states_);
    visit(state, 1 / static_cast<double>(states_));
    for (int64_t place = 0; place < length_; ++place) {
      std::vector<int64_t>& seen = successors[state];
      const double total = static_cast<double>(seen.size()) + static_cast<double>(states_) * concentration_;
      const auto drawn = static_cast<size_t>(random.uniform() * total);
      state = drawn < seen.size() ? seen[drawn] : random.below(states_);
      visit(state, (static_cast<double>(std::ranges::count(seen, state)) + concentration_) / total);
      seen.push_back(state);
    }
  }

  /// They have no closed form, so they are means over some 30,000 tokens.
  std::vector<Floor> simulated_floors() const {
    const int64_t sequences = 32768 / length_;
    double unigram = 0, bigram = 0;
    for (int64_t index = 0; index < sequences; ++index) {
      Random random(0, "floors", 0, index);
      std::vector<double> counts(states_, 1);
      double seen = 0;
      walk(random, [&](int64_t state, double probability) {
        if (seen > 0) unigram -= std::log(counts[state] / (seen + static_cast<double>(states_)));
        if (seen++ > 0) bigram -= std::log(probability);
        ++counts[state];
      });
    }
    const auto tokens = static_cast<double>(sequences * length_);
    return {{"guess", "loss", std::log(states_)},
            {"unigrams", "loss", unigram / tokens},
            {"bigrams", "loss", bigram / tokens}};
  }

  int64_t states_ = 2, length_ = 100;
  double concentration_ = 1;
  std::vector<Floor> floors_;
};

}  // namespace

std::unique_ptr<Task> read_markov_chain(Fields& fields, uint64_t /*seed*/) {
  return std::make_unique<MarkovChain>(fields);
}

}  // namespace abrupt

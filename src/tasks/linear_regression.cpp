#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "abrupt/core/fields.hpp"
#include "tasks/what_to_look_for.hpp"

namespace abrupt {
namespace {

/// x₁, y₁, x₂, y₂, … with y = w · x, and a new w for each sequence. At each x the model must answer its y.
class LinearRegression : public Task {
 public:
  explicit LinearRegression(Fields& fields) {
    fields.read("dimensions", dimensions_, between(1, 1024));
    fields.read("points", points_, between(2, 2048));
  }

  TaskInfo info() const override {
    double unseen = 0;  // the expected share of w that lies outside the span of the earlier points
    for (int64_t seen = 0; seen < std::min(points_, dimensions_); ++seen) {
      unseen += static_cast<double>(dimensions_ - seen) / static_cast<double>(dimensions_);
    }
    return {.dimensions = {.positions = 2 * points_ - 1, .causal = true, .features = dimensions_ + 1},
            .floors = {{"predict zero", "loss", 1}, {"least squares", "loss", unseen / static_cast<double>(points_)}}};
  }

  Batch batch(const std::string& /*split*/, std::span<Example> examples) const override {
    const int64_t size = std::ssize(examples), length = 2 * points_ - 1;
    Batch batch = {.targets = at::zeros({size, length}),
                   .weights = (at::arange(length) % 2 == 0).to(at::kFloat).repeat({size, 1}),
                   .features = at::zeros({size, length, dimensions_ + 1})};
    auto features = batch.features.accessor<float, 3>();
    auto targets = batch.targets.accessor<float, 2>();
    std::vector<double> weights(dimensions_);
    for (int64_t row = 0; row < size; ++row) {
      Random& random = examples[row].random;
      for (double& weight : weights) weight = random.normal() / std::sqrt(dimensions_);
      for (int64_t place = 0; place < length; place += 2) {
        double y = 0;
        for (int64_t axis = 0; axis < dimensions_; ++axis) {
          y += weights[axis] * (features[row][place][axis] = static_cast<float>(random.normal()));
        }
        targets[row][place] = static_cast<float>(y);
        if (place + 1 < length) features[row][place + 1][dimensions_] = static_cast<float>(y);
      }
    }
    return batch;
  }

  Relations relations(const Batch& batch) const override {
    Relations relations = sequence_relations(batch);
    relations.kinds.push_back({"labels", (at::arange(batch.targets.size(1)) % 2 == 1).view({1, 1, -1})});
    relations.ideal = {"labels"};
    return relations;
  }

 private:
  int64_t dimensions_ = 5, points_ = 11;
};

}  // namespace

std::unique_ptr<Task> read_linear_regression(Fields& fields, uint64_t /*seed*/) {
  return std::make_unique<LinearRegression>(fields);
}

}  // namespace abrupt

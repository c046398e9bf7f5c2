// The whole `abrupt` command, with a task on real numbers, a model that is no transformer, and an analysis with a
// figure:
//
//     own_model train own_model.json --out runs/product
//     own_model analyze runs/product --steps all

#include <ATen/ATen.h>

#include <abrupt/abrupt.hpp>

namespace {

/// From normal features to the product of the first three. No single feature or pair tells anything about it, so
/// training begins on a plateau.
class Product : public abrupt::Task {
 public:
  explicit Product(abrupt::Fields& fields) { fields.read("features", features_, abrupt::between(3, 10000)); }

  abrupt::TaskInfo info() const override {
    return {.dimensions = {.positions = 1, .features = features_}, .floors = {{"predict 0", "loss", 1}}};
  }

  abrupt::Batch batch(const std::string& /*split*/, std::span<abrupt::Example> examples) const override {
    std::vector<float> values;
    for (abrupt::Example& example : examples) {
      for (int64_t i = 0; i < features_; ++i) values.push_back(static_cast<float>(example.random.normal()));
    }
    const at::Tensor features = at::tensor(values).view({-1, 1, features_});  // [batch, position, feature]
    return {.targets = features.slice(2, 0, 3).prod(2), .features = features};
  }

  abrupt::ProbeTargets probe_targets(const abrupt::Batch& batch) const override {
    return {{"pair", batch.features.slice(2, 0, 2).prod(2)}, {"product", batch.targets}};
  }

 private:
  int64_t features_ = 32;
};

class Perceptron : public abrupt::Architecture {
 public:
  Perceptron(abrupt::Fields& fields, const abrupt::Dimensions& dimensions)
      : inputs_(dimensions.features), outputs_(dimensions.outputs) {
    fields.read("width", width_, abrupt::between(1, 100000));
    fields.read("layers", layers_, abrupt::between(1, 100));
    if (inputs_ == 0) fields.refuse("type", "which needs a task with features");
  }

  std::vector<abrupt::PlannedParameter> parameters() const override {
    using abrupt::Component, abrupt::Role;
    std::vector<abrupt::PlannedParameter> all;
    for (int64_t layer = 0; layer < layers_; ++layer) {
      all.push_back({{name(layer, "weight"), Component::mlp, Role::matrix, layer}, {width_, layer ? width_ : inputs_}});
      all.push_back({{name(layer, "bias"), Component::mlp, Role::vector, layer}, {width_}});
    }
    all.push_back({{"readout.weight", Component::readout, Role::matrix}, {outputs_, width_}});
    return all;
  }

  std::vector<std::string> hook_points() const override {
    std::vector<std::string> points = {"hook_input"};
    for (int64_t layer = 0; layer < layers_; ++layer) points.push_back(name(layer, "hook_post"));
    return points;
  }

  at::Tensor forward(const abrupt::Weights& weights, const abrupt::Inputs& inputs, const abrupt::ActiveHooks& hook,
                     const abrupt::Compute& /*compute*/) const override {
    at::Tensor state = hook("hook_input", inputs.features);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      state = at::linear(state, weights.at(name(layer, "weight")), weights.at(name(layer, "bias")));
      state = hook(name(layer, "hook_post"), at::gelu(state));
    }
    return at::linear(state, weights.at("readout.weight"));
  }

 private:
  static std::string name(int64_t layer, const char* part) { return "layers." + std::to_string(layer) + "." + part; }

  int64_t inputs_, outputs_;
  int64_t width_ = 64, layers_ = 2;
};

/// How much of the first layer's squared weights lies on each of the three features, and on the mean other one.
abrupt::Table feature_shares(const abrupt::Model& model) {
  const at::Tensor squares = model.parameter("layers.0.weight").value.square().sum(0), shares = squares / squares.sum();
  abrupt::Table table = {{{"feature", "others"}, {"share", shares.slice(0, 3).mean().item<double>()}}};
  for (int64_t i = 0; i < 3; ++i)
    table.push_back({{"feature", std::to_string(i)}, {"share", shares[i].item<double>()}});
  return table;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): `cli` catches what can be thrown
  abrupt::Registry registry;
  registry.tasks["example.product"] = [](abrupt::Fields& fields, uint64_t) {
    return std::make_unique<Product>(fields);
  };
  registry.models["example.perceptron"] = [](abrupt::Fields& fields, const abrupt::Dimensions& dimensions) {
    return std::make_unique<Perceptron>(fields, dimensions);
  };
  registry.analyses["feature_shares"] = {
      .prepare = [](const abrupt::Subject&) { return feature_shares; },
      .figures = {{.title = "Where the first layer looks", .x = "step", .y = {"share"}, .series = "feature"}}};
  return abrupt::cli(argc, argv, registry);
}

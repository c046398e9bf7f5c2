#include "analysis/weights/recorded.hpp"

#include <ATen/TensorOperators.h>

#include <cmath>
#include <sstream>

#include "analysis/built_in.hpp"
#include "analysis/weights/point_clouds.hpp"
#include "io/json_files.hpp"
#include "run/checkpoint.hpp"
#include "run/layout.hpp"

namespace abrupt::analysis {
namespace {

class WeightsAlone : public Architecture {
 public:
  WeightsAlone(const Json& names, const SafetensorsFile& file) {
    for (const Json& name : names) {
      std::vector<int64_t> shape = file.entry(name).shape;
      if (shape.empty()) shape = {1};
      plan_.push_back({{.name = name, .role = shape.size() == 1 ? Role::vector : Role::matrix}, shape});
    }
  }

  std::vector<PlannedParameter> parameters() const override { return plan_; }

  at::Tensor forward(const Weights&, const Inputs&, const ActiveHooks&, const Compute&) const override {
    throw InputError("a recorded run has weights, but no forward pass");
  }

 private:
  std::vector<PlannedParameter> plan_;
};

using ModuleAndLayer = std::pair<std::string, std::optional<int64_t>>;

/// `blocks.3.mlp.weight` is of `blocks.*.mlp` in layer 3. A parameter of the outermost module stands for itself.
ModuleAndLayer module_of(const std::string& parameter) {
  ModuleAndLayer place;
  auto& [module, layer] = place;
  std::istringstream path(parameter.substr(0, parameter.rfind('.')));
  for (std::string part; std::getline(path, part, '.');) {
    if (!layer && !part.empty() && part.size() < 10 && part.find_first_not_of("0123456789") == std::string::npos) {
      layer = std::stoll(std::exchange(part, "*"));
    }
    module += (module.empty() ? "" : ".") + part;
  }
  if (module == "*") module = "layers";  // of a plain `Sequential`
  return place;
}

Table weight_geometry(const Model& model, const Model& first_model) {
  std::map<ModuleAndLayer, std::vector<Parameter>> modules;
  for (const Parameter& parameter : model.parameters()) modules[module_of(parameter.name)].push_back(parameter);

  Table table;
  for (const auto& [place, parameters] : modules) {
    double norm = 0, distance = 0, ranks = 0;
    int matrices = 0;
    for (const Parameter& parameter : parameters) {
      const at::Tensor value = parameter.value.to(at::kDouble);
      norm = std::hypot(norm, value.norm().item<double>());
      distance = std::hypot(distance, (value - first_model.parameter(parameter.name).value).norm().item<double>());
      if (parameter.role == Role::vector) continue;
      ranks += value.isfinite().all().item<bool>() ? effective_rank(value.flatten(1)) : NAN;
      ++matrices;
    }
    const Json component = place.first, layer = place.second ? Json(*place.second) : Json();
    const auto add = [&](const char* measure, double value) {
      table.push_back({{"measure", measure}, {"component", component}, {"layer", layer}, {"value", value}});
    };
    add("weight_norm", norm);
    add("distance_moved", distance);
    if (matrices > 0) add("effective_rank", ranks / matrices);
  }
  return table;
}

}  // namespace

Model recorded_model(const Run& run, int64_t step) {
  const Checkpoint checkpoint(run.folder(), step);
  checkpoint.verify(Checkpoint::Part::weights);
  const SafetensorsFile file = checkpoint.open_weights();
  Model model =
      Model::of(std::make_shared<WeightsAlone>(read_json(run.folder() / run_folder::parameter_names), file), {});
  for (const auto& [name, value] : model.weights()) value.copy_(file.read(name));
  return model;
}

Model load_recorded(const Run& run, const SafetensorsFile& file, const Experiment& experiment, const Compute& compute) {
  const Model model = make_model(experiment, compute);
  const Weights tensors = model.stored_tensors();
  for (const auto& name : read_json(run.folder() / run_folder::parameter_names).get<std::vector<std::string>>()) {
    if (!tensors.contains(name)) throw InputError(file.path(), " holds ", name, ", which the module lacks");
  }
  for (const auto& [name, value] : tensors) {
    const at::Tensor stored = file.read(name);
    if (stored.dim() > 0 ? stored.sizes() != value.sizes() : value.numel() != 1)
      throw InputError(file.path(), " holds ", name, " as ", stored.sizes(), ", but the module has ", value.sizes());
    value.copy_(stored);
  }
  return model;
}

std::map<std::string, Analysis> known_for_weights(const Registry& registry) {
  std::map<std::string, Analysis> all = known(registry);
  for (auto& [name, analysis] : all) {
    analysis.why_not_applicable = [](const Subject&) {
      return "a recorded run has weights, but no data or forward pass; in Python, give them with abrupt.Run(folder, "
             "module=..., data=...)";
    };
  }
  all["geometry"] = {.prepare = [](const Subject& subject) {
    return with(weight_geometry, recorded_model(subject.run, subject.run.checkpoints().front()));
  }};
  return all;
}

}  // namespace abrupt::analysis

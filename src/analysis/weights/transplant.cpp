#include <algorithm>
#include <string>
#include <vector>

#include "abrupt/analysis/analyses.hpp"
#include "analysis/built_in.hpp"
#include "analysis/columns.hpp"
#include "analysis/models.hpp"

namespace abrupt::analysis {
namespace {

Model with_components(const Model& host, const Model& donor, const std::vector<Component>& taken) {
  auto model = host.clone();
  for (const auto& parameter : model.parameters()) {
    if (std::ranges::count(taken, parameter.component) > 0) {
      parameter.value.copy_(donor.parameter(parameter.name).value.detach());
    }
  }
  return model;
}

std::vector<Figure> transplant_figures() {
  return {
      {.kind = Figure::Kind::bars,
       .title = "Swapping one component",
       .caption = "“From final” is the checkpoint with the final model's component, and “into final” the reverse. A "
                  "component holds what was learned if swapping it moves the loss far from that of swapping none.",
       .x = "component",
       .y = {"loss"},
       .series = "direction"},
      {.title = "Swaps through training",
       .caption = "Going into the final model, a component stops doing harm once it has taken its final form.",
       .y = {"loss"},
       .series = "component",
       .menu = "direction",
       .where = {{"direction", {"into_final", "from_final"}}}}};
}

}  // namespace

Table transplant(const Model& model, const Model& final_model, const Batch& batch) {
  require_same_shape(model, final_model);
  Table table;
  const auto swap = [&](const std::string& name, const std::vector<Component>& components) {
    const auto one_way = [&](const char* direction, const Model& host, const Model& donor) {
      Json row = {{"component", name}, {"direction", direction}};
      add_metrics(row, with_components(host, donor, components), batch);
      table.push_back(std::move(row));
    };
    one_way("from_final", model, final_model);
    one_way("into_final", final_model, model);
  };

  swap("none", {});
  const auto has = [&](Component component) {
    return std::ranges::count(model.parameters(), component, &Parameter::component) > 0;
  };
  for (size_t index = 0; index < component_names().size(); ++index) {
    if (const auto component = static_cast<Component>(index); has(component))
      swap(component_names()[index], {component});
  }
  if (has(Component::position_embedding))
    swap("embeddings", {Component::token_embedding, Component::position_embedding});
  return table;
}

Analysis transplant_analysis() {
  const auto prepare = [](const Subject& subject) { return with(transplant, subject.final_model, subject.data()); };
  const auto why_not_applicable = [](const Subject& subject) {
    return subject.run.checkpoints().size() < 2 ? "it needs two checkpoints to swap parts between, and the run has one"
                                                : "";
  };
  return {.prepare = prepare,
          .uses_final_model = true,
          .why_not_applicable = why_not_applicable,
          .figures = transplant_figures()};
}

}  // namespace abrupt::analysis

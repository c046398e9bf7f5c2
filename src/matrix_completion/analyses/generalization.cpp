#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "abrupt/core/error.hpp"
#include "matrix_completion/analyses/comparison.hpp"
#include "matrix_completion/analyses/matrices.hpp"
#include "model/slices.hpp"

namespace abrupt::analysis {
namespace {

using Options = MatrixCompletionOptions;

const char* name_of(Distribution distribution) {
  return std::array{"uniform", "normal", "laplace"}.at(static_cast<size_t>(distribution));
}

struct Variant {
  std::string change;
  std::string setting;
  Options options;

  Json labels() const {
    return {{"change", change},
            {"setting", setting},
            {"rows", options.rows},
            {"columns", options.columns},
            {"rank", options.rank},
            {"mask_probability", options.mask_probability},
            {"distribution", name_of(options.distribution)},
            {"scale", options.scale}};
  }
};

std::vector<Variant> variants_of(const Options& task, int64_t positions) {
  std::vector<Variant> variants = {{"none", "as trained", task}};
  const auto vary = [&](const char* change, auto member, auto value) {
    Options options = task;
    options.*member = value;
    const bool possible = options.rank >= 1 && options.rank <= std::min(options.rows, options.columns);
    if (value != task.*member && possible && options.rows * options.columns <= positions) {
      variants.push_back({change, detail::concat(change, " ", value), options});
    }
  };
  for (const double probability : {task.mask_probability / 2, std::min(2 * task.mask_probability, 0.9)}) {
    vary("mask_probability", &Options::mask_probability, probability);
  }
  for (const auto& [change, size] :
       {std::pair{"rank", &Options::rank}, {"rows", &Options::rows}, {"columns", &Options::columns}}) {
    for (const int64_t difference : {-2, -1, 1, 2}) vary(change, size, task.*size + difference);
  }

  using enum Distribution;
  for (const auto& [distribution, scale] : {std::pair{uniform, 1.0}, {normal, 0.5}, {laplace, 0.25}, {laplace, 0.5}}) {
    if (distribution == task.distribution && scale == task.scale) continue;
    Options options = task;
    options.distribution = distribution;
    options.scale = scale;
    variants.push_back({"factors", detail::concat(name_of(distribution), " ", scale), options});
  }
  return variants;
}

Measure prepare_generalization(const Options& task, const Sample& sample, int64_t positions) {
  std::vector<Comparison> comparisons;
  for (const auto& variant : variants_of(task, positions)) {
    comparisons.emplace_back(variant.options, sample, variant.labels());
  }
  return [=](const Model& model) {
    Table table;
    for (const auto& comparison : comparisons) comparison.add_rows(table, model);
    return table;
  };
}

}  // namespace

Table generalization(const Model& model, const Options& task, const Sample& sample) {
  return prepare_generalization(task, sample, longest_sequence(model))({model});
}

Analysis generalization_analysis() {
  return on_matrices([](const Subject& subject, const Options& task) {
    return prepare_generalization(task, sample_of(subject), longest_sequence(subject.final_model));
  });
}

}  // namespace abrupt::analysis

#pragma once

#include "../commands.hpp"
#include "abrupt/methods/causal/causal.hpp"

namespace abrupt::command {

struct CausalFit {
  std::string file;
  std::vector<std::string> ignored;
  CsvOptions csv;
  std::string out;
  std::vector<std::string> order;
  std::string graph;
  std::string true_graph;
  std::string model;
  Overrides overrides;
};
Status run(const CausalFit& arguments, const Context& context);

struct CausalOrder {
  std::string file;
  std::vector<std::string> ignored;
  CsvOptions csv;
  std::string model;
};
Status run(const CausalOrder& arguments, const Context& context);

struct CausalGraph {
  std::string run;
  std::optional<int64_t> step;
  double threshold = 0;
};
Status run(const CausalGraph& arguments, const Context& context);

/// What `sample` and `counterfactual` share.
struct CausalQuery {
  std::string source;  ///< a run, or with a `graph` a table
  std::optional<int64_t> step;
  std::string graph;
  std::vector<std::string> ignored;
  CsvOptions csv;
  std::string model;
  causal::Method method = causal::Method::fit;
  std::vector<std::string> held;
  std::string out;
  bool force = false;
};

struct CausalSample : CausalQuery {
  int64_t count = 0;
  uint64_t seed = 0;
};
Status run(const CausalSample& arguments, const Context& context);

struct CausalCounterfactual : CausalQuery {
  std::string file;
};
Status run(const CausalCounterfactual& arguments, const Context& context);

struct CausalGenerate {
  causal::GeneratorOptions options;
  int64_t count = 10'000;
  uint64_t seed = 0;
  std::string out;
  bool force = false;
};
Status run(const CausalGenerate& arguments, const Context& context);

}  // namespace abrupt::command

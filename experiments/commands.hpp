#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/config/experiment.hpp"
#include "abrupt/curves/logs.hpp"

/// The core's subcommands. `cli.cpp` fills their arguments, and each `run` returns the exit status. A method's driver
/// declares its own.
namespace abrupt::command {

enum Status { success = 0, failure = 1, bad_input = 2, interrupted = 130 };

struct Context {
  const Registry& registry;
  bool json = false;  ///< whether results are printed as JSON
};

struct Train {
  std::string config;
  std::string out;
  bool resume = false;
  Overrides overrides;
};
Status run(const Train& arguments, const Context& context);

struct Resume {
  std::string run;
  std::optional<int64_t> steps;
};
Status run(const Resume& arguments, const Context& context);

struct Fork {
  std::string run;
  std::optional<int64_t> step;
  std::string out;
  bool resume = false;
  Overrides overrides;
};
Status run(const Fork& arguments, const Context& context);

struct Zoom {
  std::string run;
  std::optional<int64_t> every;
};
Status run(const Zoom& arguments, const Context& context);

struct Eval {
  std::string run;
  std::optional<int64_t> step;
  std::string split = "held_out";
  Overrides overrides;
  std::string interventions;
  std::vector<std::string> record;
  bool logits = false;
  std::string out;
  bool force = false;
};
Status run(const Eval& arguments, const Context& context);

struct TrainingBatch {
  std::string run;
  int64_t step = 0;
  std::string out;
  bool force = false;
};
Status run(const TrainingBatch& arguments, const Context& context);

struct Import {
  std::string source;
  std::string out;
  std::string config;
  Overrides overrides;
  bool new_head = false;
};
Status run(const Import& arguments, const Context& context);

struct Export {
  std::string run;
  std::optional<int64_t> step;
  std::string out;
  bool bare = false;
};
Status run(const Export& arguments, const Context& context);

struct Drops {
  std::vector<std::filesystem::path> logs;
  LogOptions options;
  std::optional<Direction> direction;
};
Status run(const Drops& arguments, const Context& context);

struct Analyze {
  std::string run;
  std::vector<std::string> names;
  bool all_steps = false;
  std::vector<int64_t> steps;
  std::string split = "held_out";
  Overrides overrides;
  std::string other;
};
Status run(const Analyze& arguments, const Context& context);

struct Explain {
  std::string run;
  std::string out;
  std::optional<int64_t> seeds;
  std::optional<int64_t> jobs;
};
Status run(const Explain& arguments, const Context& context);

struct Complete {
  std::string file;
  std::string run;
  std::optional<int64_t> step;
};
Status run(const Complete& arguments, const Context& context);

struct Report {
  std::vector<std::string> runs;
  std::string out;
  bool force = false;
  LogOptions options;                  ///< for logs; a run's config says what to watch
  std::optional<Direction> direction;  ///< the same
};
Status run(const Report& arguments, const Context& context);

struct TrainSweep {
  std::string file;
  std::string out;
  Overrides overrides;
  std::optional<std::string> seeds;
  std::optional<int64_t> jobs;
  std::optional<int64_t> index;
  std::optional<int64_t> together;
  bool censor = false;
  bool dry_run = false;
};
Status run(const TrainSweep& arguments, const Context& context);

struct ForecastDrop {
  std::string run;
  std::optional<int64_t> step;
  std::string study;
  std::vector<std::string> metrics;
  bool no_look_ahead = false;
};
Status run(const ForecastDrop& arguments, const Context& context);

struct Bench {
  std::string config;
  int64_t steps = 20;
  Overrides overrides;
};
Status run(const Bench& arguments, const Context& context);

}  // namespace abrupt::command

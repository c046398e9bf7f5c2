#include "abrupt/cli.hpp"

#include <malloc.h>

#include <csignal>
#include <iostream>
#include <span>
#include <sstream>

#include "abrupt/core/error.hpp"
#include "analysis/built_in.hpp"
#include "arguments.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "study/worker.hpp"

namespace abrupt::command {

/// Each is `void add_NAME(const Commands&)`, in the method's driver.
void add_methods(const Commands& commands) {
#define ABRUPT_ADD(name)                   \
  extern void add_##name(const Commands&); \
  add_##name(commands)
  ABRUPT_ADD(quantize);
  ABRUPT_ADD(regress);
  ABRUPT_ADD(transport);
  ABRUPT_ADD(causal);
#undef ABRUPT_ADD
}

}  // namespace abrupt::command

namespace abrupt {
namespace {

using namespace command;

namespace fs = std::filesystem;

fs::path installed_configs() {
  std::error_code unknown;
  return fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path() / "share/abrupt/configs";
}

/// `name`, or if there is no such file, the config of that name in `shipped_configs`.
std::string find_config(const std::string& name, const fs::path& shipped_configs) {
  constexpr std::string_view folder = "configs/";
  std::error_code unknown;
  if (name.empty() || fs::exists(name, unknown)) return name;
  const fs::path shipped = shipped_configs / name.substr(name.starts_with(folder) ? folder.size() : 0);
  if (!fs::is_regular_file(shipped, unknown)) return name;
  std::cerr << "Using " << shipped.string() << '\n';
  return shipped.string();
}

/// Refuses a misspelt subcommand, at any depth.
void require_known(const CLI::App& app, std::span<const char* const> words) {
  const std::vector<const CLI::App*> known =
      app.get_subcommands([](const CLI::App* sub) { return !sub->get_name().empty(); });
  if (known.empty() || words.empty() || words[0][0] == '-') return;
  std::vector<std::string> names;
  for (const CLI::App* sub : known) {
    if (names.emplace_back(sub->get_name()) == words[0]) return require_known(*sub, words.subspan(1));
  }
  throw InputError("unknown command ", words[0], guess_or_choices(words[0], names));
}

/// The command line: which subcommand takes which arguments.
class CommandLine {
 public:
  CommandLine(const Registry& registry, const fs::path& shipped_configs)
      : find_config_([shipped_configs](const std::string& name) { return find_config(name, shipped_configs); }),
        context_{registry} {
    app_.set_version_flag("--version", ABRUPT_VERSION);
    app_.require_subcommand(1);
    app_.footer(
        "The command of the Python package also takes --plugin FILE.py, and then knows the types that the file "
        "registers.\nExit status: 0, 2 for bad input, 1 for a failure, 130 after an interrupt.");
    add_training();
    add_sweep();
    add_forecast();
    add_forks();
    add_checkpoint_tools();
    add_hugging_face();
    add_analysis_tools();
    add_curve_tools();
    add_methods(commands_);
  }

  int run(int argc, const char* const* argv) {
    if (std::any_of(argv + 1, argv + argc,
                    [](std::string_view word) { return word == "--plugin" || word.starts_with("--plugin="); }))
      throw InputError("--plugin needs Python; run the command that the Python package installs, or python -m abrupt");
    require_known(app_, {argv + 1, argv + argc});
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);  // --help or --version
      throw InputError(error.what(), "; see --help");
    }
    return status_;
  }

 private:
  void add_config(CLI::App& sub, std::string& config) const {
    sub.add_option("CONFIG", config,
                   "A JSON config, such as a run's config.json, or a shipped one such as configs/quick.json")
        ->transform(find_config_)
        ->required();
  }

  void add_training() {
    {
      auto [sub, train] = commands_.add<Train>("train", "Train a model. Never overwrites a run",
                                               "configs/quick.json --out runs/seed-1 --set seed=1");
      add_config(sub, train.config);
      sub.add_option("--out", train.out, "The run folder (default: runs/NAME for NAME.json)")->type_name("RUN");
      sub.add_flag("--resume", train.resume, "Start the run, go on with it, or find it finished");
      add_overrides(sub, train.overrides);
    }
    {
      auto [sub, resume] = commands_.add<Resume>("resume", "Go on from a run's last whole checkpoint", "runs/quick");
      add_run(sub, resume.run);
      add_count(sub, "--steps", resume.steps, "The step to go on to. A longer run keeps the schedule that it had");
    }
    {
      auto [sub, bench] =
          commands_.add<Bench>("bench", "Time whole training steps", "configs/quick.json --set kernels=reference");
      add_config(sub, bench.config);
      add_count(sub, "--steps", bench.steps, "How many steps to time (default: 20)");
      add_overrides(sub, bench.overrides);
    }
  }

  void add_sweep() {
    auto [sub, sweep] = commands_.add<TrainSweep>("sweep", "Train a grid of configs over seeds, or go on with one",
                                                  "rates.json --out runs/rates --seeds 0-4");
    sub.add_option("FILE", sweep.file, "A config, or a JSON object with base and any of grid, cases and seeds")
        ->transform(find_config_)
        ->required();
    sub.add_option("--out", sweep.out, "The study folder (default: runs/NAME for NAME.json)")->type_name("STUDY");
    add_overrides(sub, sweep.overrides, "Change a key of the base");
    sub.add_option("--seeds", sweep.seeds, "Seeds in place of the file's, such as 0-4,7")->type_name("LIST");
    add_count(sub, "--jobs", sweep.jobs, "How many runs to train at once (default: one a core, or one a GPU)");
    add_count(sub, "--together", sweep.together, "How many runs each job trains at once, to fill a GPU");
    add_count(sub, "--index", sweep.index, "Train only the run that --dry-run lists under this number");
    sub.add_flag("--censor", sweep.censor, "Stop each run that is forecast not to drop within its steps");
    sub.add_flag("--dry-run", sweep.dry_run, "Check and list the runs, and write nothing");
  }

  void add_forecast() {
    auto [sub, forecast] = commands_.add<ForecastDrop>("forecast", "Say when a run will drop, from its past",
                                                       "runs/quick --step 400 --study runs/seeds");
    add_run(sub, forecast.run);
    add_count(sub, "--step", forecast.step, "The last step that it may know of (default: the last checkpoint)");
    sub.add_option("--study", forecast.study, "A sweep of other seeds to learn from")->type_name("STUDY");
    sub.add_option("--metric", forecast.metrics, "Use only this column of the rows. May be repeated")
        ->type_name("NAME")
        ->allow_extra_args(false);
    sub.add_flag("--no-look-ahead", forecast.no_look_ahead, "Do not train on for a tenth of the steps so far");
  }

  void add_forks() {
    {
      auto [sub, fork] = commands_.add<Fork>("fork", "Go on from a checkpoint as a new run, with something changed",
                                             "runs/quick --step 400 --out runs/other-data --set data_seed=1");
      add_run(sub, fork.run);
      add_step(sub, fork.step);
      sub.add_option("--out", fork.out, "The new run's folder")->type_name("RUN")->required();
      sub.add_flag("--resume", fork.resume, "Start the fork, go on with it, or find it finished");
      add_overrides(sub, fork.overrides);
    }
    {
      auto [sub, zoom] =
          commands_.add<Zoom>("zoom", "Replay a run's drop, and keep dense checkpoints through it", "runs/quick");
      add_run(sub, zoom.run);
      add_count(sub, "--every", zoom.every, "The steps between checkpoints (default: so that there are 20 to 50)");
    }
  }

  void add_checkpoint_tools() {
    {
      auto [sub, eval] = commands_.add<Eval>("eval", "Measure a checkpoint on held-out data",
                                             "runs/quick --step 500 --set task.mask_probability=0.3");
      add_run(sub, eval.run);
      add_step(sub, eval.step);
      sub.add_option("--split", eval.split, "The split to measure on (default: held_out)")->type_name("NAME");
      add_overrides(sub, eval.overrides, measuring_keys);
      sub.add_option("--intervene", eval.interventions,
                     "A JSON file with a list of interventions (default: those of training)")
          ->type_name("FILE");
      CLI::Option* out =
          sub.add_option("--out", eval.out, "Write inputs, targets, predictions and losses as safetensors");
      out->type_name("FILE");
      add_force(sub, eval.force);
      sub.add_option("--record", eval.record, "Also write the activations at a hook; * is any text. May be repeated")
          ->type_name("HOOK")
          ->allow_extra_args(false)
          ->needs(out);
      sub.add_flag("--logits", eval.logits, "Also write all of the model's outputs at each position")->needs(out);
    }
    {
      auto [sub, batch] = commands_.add<TrainingBatch>("batch", "Write the batch that a step trained on",
                                                       "runs/quick --step 700 --out batch.safetensors");
      add_run(sub, batch.run);
      add_count(sub, "--step", batch.step, "The step; its batch led to the next")->required();
      sub.add_option("--out", batch.out, "A safetensors file for tokens and targets")->type_name("FILE")->required();
      add_force(sub, batch.force);
    }
  }

  void add_hugging_face() {
    {
      auto [sub, load] = commands_.add<Import>("import", "Make a run of a Hugging Face model, or of its checkpoints",
                                               "distilgpt2 --out runs/gpt2 --set task.path=book.bin");
      sub.add_option("DIR", load.source, "A folder with config.json and weights, or of checkpoint-N folders")
          ->required();
      sub.add_option("--out", load.out, "The run folder")->type_name("RUN")->required();
      sub.add_option("--config", load.config, "A JSON config for all but the model (default: fine-tuning on text)")
          ->transform(find_config_)
          ->type_name("CONFIG");
      add_overrides(sub, load.overrides);
      sub.add_flag("--new-head", load.new_head, "Draw a random head, to be trained, if the model lacks one");
    }
    {
      auto [sub, save] =
          commands_.add<Export>("export", "Write a checkpoint as a Hugging Face folder", "runs/quick --out bert");
      add_run(sub, save.run);
      add_step(sub, save.step);
      sub.add_option("--out", save.out, "A new or empty folder")->type_name("DIR")->required();
      sub.add_flag("--bare", save.bare, "Leave out the interventions that the model was trained under");
    }
  }

  void add_analysis_tools() {
    {
      auto [sub, analyze] = commands_.add<Analyze>("analyze", "Look inside a run's checkpoints, and redraw its report",
                                                   "runs/quick ablation probes --steps all");
      sub.add_option("RUN", analyze.run, "A run folder, or a study, for all of its runs")->required();
      sub.add_option("NAME", analyze.names,
                     "Of " + listing(keys_of(analysis::known(context_.registry))) +
                         " (default: all that fit the task, but for the slow ones)");
      const auto read_steps = [&arguments = analyze](const std::string& text) {
        arguments.all_steps = text == "all";
        if (arguments.all_steps) return;
        std::istringstream list(text + ",");
        for (std::string step; std::getline(list, step, ',');) arguments.steps.push_back(parse_count("--steps", step));
      };
      sub.add_option_function<std::string>(
             "--steps", read_steps,
             "The checkpoints (default: around the main drop and the last; more for a cheap analysis)")
          ->type_name("all|N,...");
      sub.add_option("--split", analyze.split, "The split to measure on (default: held_out)")->type_name("NAME");
      sub.add_option("--with", analyze.other,
                     "The run to compare with, for analyses such as connectivity (default: this one's own checkpoints)")
          ->type_name("RUN");
      add_overrides(sub, analyze.overrides, measuring_keys);
    }
    {
      auto [sub, explain] = commands_.add<Explain>(
          "explain", "Find what a run's drop was waiting for, by handing its parts to fresh seeds",
          "runs/markov_chain --out runs/why");
      add_run(sub, explain.run);
      sub.add_option("--out", explain.out, "The study folder for the fresh seeds (default: RUN-explained)")
          ->type_name("STUDY");
      add_count(sub, "--seeds", explain.seeds, "How many seeds the control and each part get (default: 8)");
      add_count(sub, "--jobs", explain.jobs, "How many runs to train at once (default: one a core, or one a GPU)");
    }
    {
      auto [sub, complete] = commands_.add<Complete>(
          "complete", "Fill in a matrix by least nuclear norm, and with a model", "matrix.json --run runs/quick");
      sub.add_option("FILE", complete.file, "A JSON list of rows, with null for each missing entry")->required();
      CLI::Option* run = sub.add_option("--run", complete.run, "A run on matrices of that size")->type_name("RUN");
      add_step(sub, complete.step)->needs(run);
    }
  }

  void add_curve_tools() {
    const auto add_log_options = [](CLI::App& sub, LogOptions& options, std::optional<Direction>& direction) {
      sub.add_option("--metric", options.metric, "The key, column or tag of a log's curve (default: loss)")
          ->type_name("NAME");
      const auto direct = [&direction](const std::string& way) {
        direction = way == "up" ? Direction::up : Direction::down;
      };
      sub.add_option_function<std::string>("--direction", direct,
                                           "The way in which the metric improves (default: as its name or curve says)")
          ->check(CLI::IsMember({"down", "up"}));
      sub.add_option("--step-key", options.step_key, "The name of the step, or none (default: a usual one)")
          ->type_name("NAME");
      sub.add_option("--run-key", options.run_key,
                     "What tells runs apart, or none (default: run, run_name, run_id or seed)")
          ->type_name("NAME,...");
      add_choice(sub, "--restarts", options.restarts, {"auto", "discard", "append", "sort", "split"},
                 "Where the step goes back: discard the abandoned rows, append the new ones, sort them all, or split "
                 "the log into runs (default: auto)");
      add_decimal(sub, options.decimal);
      sub.add_option("--pattern", options.pattern,
                     "Read the printed lines that match: the group step is the step, and other named groups metrics")
          ->type_name("REGEX");
    };
    {
      auto [sub, drops] =
          commands_.add<Drops>("drops", "Find the sudden drops in anyone's log", "metrics.csv --metric accuracy");
      sub.add_option("FILE", drops.logs, "Printed text, JSON, CSV, NumPy's arrays, or a logger's files or folder")
          ->required();
      add_log_options(sub, drops.options, drops.direction);
    }
    {
      auto [sub, report] = commands_.add<Report>(
          "report", "Write the HTML report of a run, a study or a log, or compare several", "runs/*");
      sub.add_option("PATH", report.runs, "Run folders, study folders, or logs")->required();
      sub.add_option("--out", report.out,
                     "The file (default: PATH/report.html, NAME.report.html beside a log, or comparison.html)")
          ->type_name("FILE");
      add_force(sub, report.force);
      add_log_options(sub, report.options, report.direction);
    }
  }

  CLI::App app_{"Make a sudden drop in transformer training happen, find it, and look inside it."};
  std::function<std::string(std::string)> find_config_;
  Context context_;
  int status_ = success;
  Commands commands_ = {app_, context_, status_};
};

void prepare_process() {
#ifdef __GLIBC__
  // Giving each step's tensors back to the system, only to fault them in again, costs up to a third of the time.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error like a full disk
}

int fail(const char* message, Status status) {
  std::cerr << "error: " << message << '\n';
  return status;
}

}  // namespace

int cli(int argc, const char* const* argv, const Registry& registry, const fs::path& shipped_configs) {
  prepare_process();
  try {
    // A program that passes on its own arguments comes here again when it is started with them.
    std::optional<FreshWorkers> workers;
    if (const std::vector<std::string> arguments(argv, argv + argc); arguments == process_arguments())
      workers.emplace(registry);
    const int status =
        CommandLine(registry, shipped_configs.empty() ? installed_configs() : shipped_configs).run(argc, argv);
    return std::cout.flush() ? status : fail("cannot write to standard output", failure);
  } catch (const InputError& error) {
    return fail(error.what(), bad_input);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", failure);
  } catch (const c10::Error& error) {
    return fail(error.what_without_backtrace(), failure);
  } catch (const std::exception& error) {
    return fail(error.what(), failure);
  }
}

}  // namespace abrupt

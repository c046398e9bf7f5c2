#include "abrupt/cli.hpp"

#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <sstream>

#include "abrupt/core/error.hpp"
#include "analysis/built_in.hpp"
#include "commands.hpp"
#include "core/names.hpp"
#include "study/worker.hpp"

namespace abrupt {
namespace {

using namespace command;

constexpr const char* measuring_keys =
    "Change a key under task, or train.eval_size, device, precision, kernels or threads";

/// `name`, or if there is no such file, the config of that name that is installed with the command.
std::string find_config(const std::string& name) {
  namespace fs = std::filesystem;
  std::error_code unknown;
  if (name.empty() || fs::exists(name, unknown)) return name;
  const fs::path installed = fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path() / "share/abrupt";
  const fs::path shipped = name.starts_with("configs/") ? installed / name : installed / "configs" / name;
  if (!fs::is_regular_file(shipped, unknown)) return name;
  std::cerr << "Using " << shipped.string() << '\n';
  return shipped.string();
}

/// The command line: which subcommand takes which arguments.
class CommandLine {
 public:
  explicit CommandLine(const Registry& registry) : context_{registry} {
    app_.set_version_flag("--version", ABRUPT_VERSION);
    app_.require_subcommand(1);
    app_.footer("Exit status: 0, 2 for bad input, 1 for a failure, 130 after an interrupt.");
    add_training();
    add_sweep();
    add_forecast();
    add_forks();
    add_checkpoint_tools();
    add_hugging_face();
    add_analysis_tools();
    add_curve_tools();
    add_quantize();
    add_regress();
    add_transport();
  }

  int run(int argc, const char* const* argv) {
    if (argc > 1 && argv[1][0] != '-' && std::ranges::find(names_, argv[1]) == names_.end()) {
      throw InputError("unknown command ", argv[1], "; did you mean ", nearest(argv[1], names_), "?");
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);  // --help or --version
      throw InputError(error.what(), "; see --help");
    }
    return status_;
  }

 private:
  /// Adds a subcommand, and returns it with the arguments that it will run with.
  template <class Arguments>
  std::pair<CLI::App&, Arguments&> add(const std::string& name, const std::string& purpose,
                                       const std::string& example) {
    const auto arguments = std::make_shared<Arguments>();
    CLI::App& sub = *app_.add_subcommand(name, purpose);
    sub.footer("Example: abrupt " + name + " " + example);
    sub.add_flag("--json", context_.json, "Print the result as JSON");
    sub.callback([this, arguments] { status_ = command::run(*arguments, context_); });
    names_.push_back(name);
    return {sub, *arguments};
  }

  static void add_run(CLI::App& sub, std::string& run) { sub.add_option("RUN", run, "A run folder")->required(); }

  static void add_config(CLI::App& sub, std::string& config) {
    sub.add_option("CONFIG", config,
                   "A JSON config, such as a run's config.json, or a shipped one such as configs/quick.json")
        ->transform(find_config)
        ->required();
  }

  static void add_overrides(CLI::App& sub, Overrides& overrides,
                            const std::string& purpose = "Change a key of the config") {
    sub.add_option("--set", overrides, purpose + ". VALUE is JSON, else a string. May be repeated")
        ->type_name("path.to.key=VALUE")
        ->allow_extra_args(false);
  }

  /// Read as a config's integers are: CLI11 would take 0100 for octal, and refuse 1e3.
  static int64_t parse_count(const std::string& name, const std::string& text) {
    const std::string number = text.empty() ? "" : text.substr(std::min(text.find_first_not_of('0'), text.size() - 1));
    int64_t value = 0;
    Fields(Json{{name, Json::accept(number) ? Json::parse(number) : Json(text)}}).read(name, value, at_least(0));
    return value;
  }

  template <class Count>
  static CLI::Option* add_count(CLI::App& sub, const std::string& name, Count& count, const std::string& purpose) {
    const auto read = [name, &count](const std::string& text) { count = parse_count(name, text); };
    return sub.add_option_function<std::string>(name, read, purpose)->type_name("N");
  }

  static CLI::Option* add_step(CLI::App& sub, std::optional<int64_t>& step) {
    return add_count(sub, "--step", step, "The step of a checkpoint (default: the last)");
  }

  /// `names` are in the order of the enumerators.
  template <class Enum>
  static CLI::Option* add_choice(CLI::App& sub, const std::string& name, Enum& value,
                                 const std::vector<std::string>& names, const std::string& purpose) {
    const auto read = [&value, names](const std::string& given) {
      value = static_cast<Enum>(std::ranges::find(names, given) - names.begin());
    };
    return sub.add_option_function<std::string>(name, read, purpose)->check(CLI::IsMember(names));
  }

  static void add_ignored(CLI::App& sub, std::vector<std::string>& ignored) {
    sub.add_option("--ignore", ignored, "A column to leave out. May be repeated")
        ->type_name("COLUMN")
        ->allow_extra_args(false);
  }

  void add_training() {
    {
      auto [sub, train] = add<Train>("train", "Train a model. Never overwrites a run",
                                     "configs/quick.json --out runs/seed-1 --set seed=1");
      add_config(sub, train.config);
      sub.add_option("--out", train.out, "The run folder (default: runs/NAME for NAME.json)")->type_name("RUN");
      sub.add_flag("--resume", train.resume, "Start the run, go on with it, or find it finished");
      add_overrides(sub, train.overrides);
    }
    {
      auto [sub, resume] = add<Resume>("resume", "Go on from a run's last whole checkpoint", "runs/quick");
      add_run(sub, resume.run);
      add_count(sub, "--steps", resume.steps, "The step to go on to. A longer run keeps the schedule that it had");
    }
    {
      auto [sub, bench] =
          add<Bench>("bench", "Time whole training steps", "configs/quick.json --set kernels=reference");
      add_config(sub, bench.config);
      add_count(sub, "--steps", bench.steps, "How many steps to time (default: 20)");
      add_overrides(sub, bench.overrides);
    }
  }

  void add_sweep() {
    auto [sub, sweep] = add<TrainSweep>("sweep", "Train a grid of configs over seeds, or go on with one",
                                        "rates.json --out runs/rates --seeds 0-4");
    sub.add_option("FILE", sweep.file, "A config, or a JSON object with base and any of grid, cases and seeds")
        ->transform(find_config)
        ->required();
    sub.add_option("--out", sweep.out, "The study folder (default: runs/NAME for NAME.json)")->type_name("STUDY");
    add_overrides(sub, sweep.overrides, "Change a key of the base");
    sub.add_option("--seeds", sweep.seeds, "Seeds in place of the file's, such as 0-4,7")->type_name("LIST");
    add_count(sub, "--jobs", sweep.jobs, "How many runs to train at once (default: one a core, or one a GPU)");
    add_count(sub, "--together", sweep.together, "How many runs each job trains as batched products, to fill a GPU");
    add_count(sub, "--index", sweep.index, "Train only the run that --dry-run lists under this number");
    sub.add_flag("--censor", sweep.censor, "Stop each run that is forecast not to drop within its steps");
    sub.add_flag("--dry-run", sweep.dry_run, "Check and list the runs, and write nothing");
  }

  void add_forecast() {
    auto [sub, forecast] = add<ForecastDrop>("forecast", "Say when a run will drop, from its past",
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
      auto [sub, fork] = add<Fork>("fork", "Go on from a checkpoint as a new run, with something changed",
                                   "runs/quick --step 400 --out runs/other-data --set data_seed=1");
      add_run(sub, fork.run);
      add_step(sub, fork.step);
      sub.add_option("--out", fork.out, "The new run's folder")->type_name("RUN")->required();
      sub.add_flag("--resume", fork.resume, "Start the fork, go on with it, or find it finished");
      add_overrides(sub, fork.overrides);
    }
    {
      auto [sub, zoom] = add<Zoom>("zoom", "Replay a run's drop, and keep dense checkpoints through it", "runs/quick");
      add_run(sub, zoom.run);
      add_count(sub, "--every", zoom.every, "The steps between checkpoints (default: so that there are 20 to 50)");
    }
  }

  void add_checkpoint_tools() {
    {
      auto [sub, eval] = add<Eval>("eval", "Measure a checkpoint on held-out data",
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
      sub.add_option("--record", eval.record, "Also write the activations at a hook; * is any text. May be repeated")
          ->type_name("HOOK")
          ->allow_extra_args(false)
          ->needs(out);
      sub.add_flag("--logits", eval.logits, "Also write all of the model's outputs at each position")->needs(out);
    }
    {
      auto [sub, batch] = add<TrainingBatch>("batch", "Write the batch that a step trained on",
                                             "runs/quick --step 700 --out batch.safetensors");
      add_run(sub, batch.run);
      add_count(sub, "--step", batch.step, "The step; its batch led to the next")->required();
      sub.add_option("--out", batch.out, "A safetensors file for tokens and targets")->type_name("FILE")->required();
    }
  }

  void add_hugging_face() {
    {
      auto [sub, load] = add<Import>("import", "Make a run of a Hugging Face model, or of its checkpoints",
                                     "distilgpt2 --out runs/gpt2 --set task.path=book.bin");
      sub.add_option("DIR", load.source, "A folder with config.json and weights, or of checkpoint-N folders")
          ->required();
      sub.add_option("--out", load.out, "The run folder")->type_name("RUN")->required();
      sub.add_option("--config", load.config, "A JSON config for all but the model (default: fine-tuning on text)")
          ->transform(find_config)
          ->type_name("CONFIG");
      add_overrides(sub, load.overrides);
    }
    {
      auto [sub, save] = add<Export>("export", "Write a checkpoint as a Hugging Face folder", "runs/quick --out bert");
      add_run(sub, save.run);
      add_step(sub, save.step);
      sub.add_option("--out", save.out, "A new or empty folder")->type_name("DIR")->required();
    }
  }

  void add_analysis_tools() {
    {
      auto [sub, analyze] = add<Analyze>("analyze", "Look inside a run's checkpoints, and redraw its report",
                                         "runs/quick ablation probes --steps all");
      add_run(sub, analyze.run);
      sub.add_option("NAME", analyze.names,
                     "Of " + listing(keys_of(analysis::known(context_.registry))) +
                         " (default: all that fit the task, but for the slow ones)");
      const auto read_steps = [&arguments = analyze](const std::string& text) {
        arguments.all_steps = text == "all";
        if (arguments.all_steps) return;
        std::istringstream list(text + ",");
        for (std::string step; std::getline(list, step, ',');) arguments.steps.push_back(parse_count("--steps", step));
      };
      sub.add_option_function<std::string>("--steps", read_steps,
                                           "The checkpoints (default: before and after the main drop, and the last)")
          ->type_name("all|N,...");
      sub.add_option("--split", analyze.split, "The split to measure on (default: held_out)")->type_name("NAME");
      sub.add_option("--with", analyze.other,
                     "The run that connectivity and transport compare with (default: this one's own checkpoints)")
          ->type_name("RUN");
      add_overrides(sub, analyze.overrides, measuring_keys);
    }
    {
      auto [sub, complete] = add<Complete>("complete", "Fill in a matrix by least nuclear norm, and with a model",
                                           "matrix.json --run runs/quick");
      sub.add_option("FILE", complete.file, "A JSON list of rows, with null for each missing entry")->required();
      CLI::Option* run = sub.add_option("--run", complete.run, "A run on matrices of that size")->type_name("RUN");
      add_step(sub, complete.step)->needs(run);
    }
  }

  void add_curve_tools() {
    const auto add_log_options = [](CLI::App& sub, LogOptions& options, Direction& direction) {
      sub.add_option("--metric", options.metric, "The key, column or tag of a log's curve (default: loss)")
          ->type_name("NAME");
      const auto read_direction = [&direction](const std::string& name) {
        direction = name == "up" ? Direction::up : Direction::down;
      };
      sub.add_option_function<std::string>("--direction", read_direction,
                                           "The way in which the metric improves (default: down)")
          ->check(CLI::IsMember({"down", "up"}));
      sub.add_option("--step-key", options.step_key, "The name of the step (default: a usual one)")->type_name("NAME");
      sub.add_option("--run-key", options.run_key,
                     "What tells runs apart, or none (default: run, run_name, run_id or seed)")
          ->type_name("NAME,...");
      add_choice(sub, "--restarts", options.restarts, {"auto", "discard", "append", "sort"},
                 "Where the step goes back: discard the abandoned rows, append the new ones, or sort them all "
                 "(default: auto)");
    };
    {
      auto [sub, drops] =
          add<Drops>("drops", "Find the sudden drops in anyone's log", "metrics.csv --metric accuracy --direction up");
      sub.add_option("FILE", drops.logs, "JSON Lines, CSV, trainer_state.json, printed text, or TensorBoard's events")
          ->required();
      add_log_options(sub, drops.options, drops.direction);
    }
    {
      auto [sub, report] =
          add<Report>("report", "Write the HTML report of a run, a study or a log, or compare several", "runs/*");
      sub.add_option("PATH", report.runs, "Run folders, study folders, or logs")->required();
      sub.add_option("--out", report.out,
                     "The file (default: PATH/report.html, NAME.report.html beside a log, or comparison.html)")
          ->type_name("FILE");
      add_log_options(sub, report.options, report.direction);
    }
  }

  void add_quantize() {
    auto [sub, quantize] = add<Quantize>("quantize", "Make a run with few bits for its weights and activations",
                                         "runs/quick --out runs/quick-4bit");
    QuantizationOptions& options = quantize.options.quantization;
    add_run(sub, quantize.run);
    add_step(sub, quantize.options.step);
    sub.add_option("--out", quantize.out, "The new run's folder")->type_name("RUN")->required();
    sub.add_option("--rank", options.rank,
                   "Of the correction, as a share of a matrix's shorter side; 0 for none (default: 0.1)")
        ->type_name("SHARE");
    add_count(sub, "--weight-bits", options.weight_bits, "2 to 8, or 16 for no rounding (default: 4)");
    add_count(sub, "--activation-bits", options.activation_bits, "The same for each matrix's input");
    sub.add_flag_callback("--no-rotation", [&options] { options.rotate = false; }, "Do not rotate the inputs first");
    sub.add_flag_callback("--no-gptq", [&options] { options.gptq = false; }, "Round each weight alone");
    add_count(sub, "--rounds", options.rounds, "Of fitting the weights and then the correction (default: 1)");
    sub.add_option("--damping", options.damping, "As a share of the inputs' mean square (default: 0.01)");
    add_count(sub, "--examples", quantize.options.examples, "How many training examples to fit to (default: 128)");
    add_overrides(sub, quantize.options.overrides, measuring_keys);
  }

  void add_regress() {
    auto [sub, regress] = add<Regress>("regress", "Fit a linear model that withstands an attack on its features",
                                       "houses.csv --target price --attack linf --radius 0.1");
    sub.add_option("FILE", regress.file, "A CSV table of numbers with a header")->required();
    sub.add_option("--target", regress.target, "The column to predict from the others")
        ->type_name("COLUMN")
        ->required();
    add_choice(sub, "--attack", regress.options.attack, {"l2", "linf", "mahalanobis"},
               "The attack's norm (default: l2)");
    sub.add_option("--radius", regress.options.radius, "The largest perturbation, in the columns' own units")
        ->required();
    add_choice(sub, "--method", regress.options.method, {"two_stage", "early_stopping", "gd_plus"},
               "(default: two_stage)");
    sub.add_option("--metric", regress.metric,
                   "A CSV with the Mahalanobis norm's matrix (default: the inverse covariance)")
        ->type_name("FILE");
    sub.add_flag("--trade-off", regress.trade_off, "Also give fits from the most accurate to the most robust");
    add_count(sub, "--seed", regress.options.seed, "Of the rows on which descent is stopped");
    add_ignored(sub, regress.ignored);
  }

  void add_transport() {
    auto [sub, transport] = add<Transport>("transport", "Compare two clouds of points by optimal transport",
                                           "before.csv after.csv --method bottleneck");
    sub.add_option("SOURCE", transport.source, "A CSV table with a header, and a row for each point")->required();
    sub.add_option("TARGET", transport.target, "Another")->required();
    sub.add_option("--method", transport.method, "(default: low_rank)")
        ->check(CLI::IsMember({"low_rank", "bottleneck"}));
    sub.add_option("--weights", transport.weights, "The column of the points' weights in both (default: equal ones)")
        ->type_name("COLUMN");
    add_ignored(sub, transport.ignored);
    sub.add_option("--out", transport.out, "Write the plan as safetensors")->type_name("FILE");
    CLI::App& low_rank = *sub.add_option_group("For low_rank");
    add_count(low_rank, "--rank", transport.options.rank, "The plan's rank (default: 10)");
    low_rank.add_option("--alpha", transport.options.alpha,
                        "Below 1 mixes in Gromov-Wasserstein; 0 is that alone (default: 1)");
    low_rank.add_option("--penalty", transport.penalty, "Let mass be dropped or added, at this cost for a unit of KL");
    add_count(low_rank, "--steps", transport.options.steps, "At most (default: 2000)");
    add_count(low_rank, "--restarts", transport.options.restarts, "Keep the best of this many starts (default: 1)");
    add_count(low_rank, "--seed", transport.options.seed, "Of the starts");
    low_rank.add_option("--device", transport.device, "auto, cpu, cuda or cuda:N");
  }

  CLI::App app_{"Make a sudden drop in transformer training happen, find it, and look inside it."};
  Context context_;
  std::vector<std::string> names_;
  int status_ = success;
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

int cli(int argc, const char* const* argv, const Registry& registry) {
  prepare_process();
  try {
    // A program that passes on its own arguments comes here again when it is started with them.
    std::optional<FreshWorkers> workers;
    if (const std::vector<std::string> arguments(argv, argv + argc); arguments == process_arguments())
      workers.emplace(registry);
    const int status = CommandLine(registry).run(argc, argv);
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

#pragma once

#include <CLI/CLI.hpp>

#include "commands.hpp"

// The kinds of argument that several subcommands take.

namespace abrupt::command {

/// The subcommands of one command.
struct Commands {
  /// Adds one, and returns it with the arguments that it will run with.
  template <class Arguments>
  std::pair<CLI::App&, Arguments&> add(const std::string& name, const std::string& purpose,
                                       const std::string& example) const {
    const auto arguments = std::make_shared<Arguments>();
    CLI::App& sub = *parent.add_subcommand(name, purpose);
    sub.footer("Example: abrupt " + (parent.get_parent() != nullptr ? parent.get_name() + " " : "") + name + " " +
               example);
    sub.add_flag("--json", context.json, "Print the result as JSON");
    sub.callback([*this, arguments] { status = run(*arguments, context); });
    return {sub, *arguments};
  }

  CLI::App& parent;
  Context& context;
  int& status;
};

constexpr const char* measuring_keys =
    "Change a key under task, or train.eval_size, device, precision, kernels or threads";

inline void add_run(CLI::App& sub, std::string& run) { sub.add_option("RUN", run, "A run folder")->required(); }

inline void add_overrides(CLI::App& sub, Overrides& overrides,
                          const std::string& purpose = "Change a key of the config") {
  sub.add_option("--set", overrides, purpose + ". VALUE is JSON, else a string. May be repeated")
      ->type_name("path.to.key=VALUE")
      ->allow_extra_args(false);
}

/// Read as a config's integers are: CLI11 would take 0100 for octal, and refuse 1e3.
inline int64_t parse_count(const std::string& name, const std::string& text) {
  const std::string number = text.empty() ? "" : text.substr(std::min(text.find_first_not_of('0'), text.size() - 1));
  int64_t value = 0;
  Fields(Json{{name, Json::accept(number) ? Json::parse(number) : Json(text)}}).read(name, value, at_least(0));
  return value;
}

template <class Count>
CLI::Option* add_count(CLI::App& sub, const std::string& name, Count& count, const std::string& purpose) {
  const auto read = [name, &count](const std::string& text) { count = parse_count(name, text); };
  return sub.add_option_function<std::string>(name, read, purpose)->type_name("N");
}

inline CLI::Option* add_step(CLI::App& sub, std::optional<int64_t>& step) {
  return add_count(sub, "--step", step, "The step of a checkpoint (default: the last)");
}

/// `names` are in the order of the enumerators.
template <class Enum>
CLI::Option* add_choice(CLI::App& sub, const std::string& name, Enum& value, const std::vector<std::string>& names,
                        const std::string& purpose) {
  const auto read = [&value, names](const std::string& given) {
    value = static_cast<Enum>(std::ranges::find(names, given) - names.begin());
  };
  return sub.add_option_function<std::string>(name, read, purpose)->check(CLI::IsMember(names));
}

inline void add_force(CLI::App& sub, bool& force) {
  sub.add_flag("--force", force, "Let --out replace a file that this command did not write");
}

inline void add_decimal(CLI::App& sub, Decimal& decimal) {
  add_choice(sub, "--decimal", decimal, {"auto", "point", "comma"},
             "The decimal mark (default: auto, which refuses a file that reads both ways)");
}

inline void add_csv_options(CLI::App& sub, CsvOptions& options) {
  add_decimal(sub, options.decimal);
  sub.add_flag("--drop-incomplete", options.drop_incomplete, "Leave out the rows with a gap, and say how many");
}

inline CLI::Option* add_ignored(CLI::App& sub, std::vector<std::string>& ignored) {
  return sub.add_option("--ignore", ignored, "A column to leave out. May be repeated")
      ->type_name("COLUMN")
      ->allow_extra_args(false);
}

}  // namespace abrupt::command

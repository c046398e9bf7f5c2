#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <iomanip>
#include <iostream>
#include <set>

#include "abrupt/core/error.hpp"
#include "io/json_files.hpp"

namespace abrupt::command {
namespace {

bool on_terminal() { return isatty(STDERR_FILENO) != 0; }

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  const auto two_digits = [](int64_t value) { return detail::concat(std::setw(2), std::setfill('0'), value); };
  return whole < 3600 ? detail::concat(whole / 60, ":", two_digits(whole % 60))
                      : detail::concat(whole / 3600, ":", two_digits(whole / 60 % 60), ":", two_digits(whole % 60));
}

std::string bar(int64_t done, int64_t total) {
  constexpr int64_t cells = 20;
  std::string text;
  for (int64_t cell = 1; cell <= cells; ++cell) text += cell * total <= done * cells ? "█" : "░";
  return text;
}

}  // namespace

void warn(const std::string& message) {
  static std::set<std::string> given;  // a command may read one file many times
  if (!given.insert(message).second) return;
  std::cerr << (on_terminal() ? "\r\033[K" : "") << "warning: " << message << '\n';
}

std::optional<Run> optional_run(const std::string& folder, const Context& context) {
  return folder.empty() ? std::nullopt : std::optional(Run(folder, context.registry, warn));
}

std::string brief(const Json& value) {
  if (value.is_number_float()) return detail::concat(std::setprecision(4), value.get<double>());
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

void print_result(const Json& result, const Context& context) {
  if (context.json) {
    std::cout << to_text(result) << '\n';
    return;
  }
  size_t longest = 0;
  for (const auto& entry : result.items()) longest = std::max(longest, entry.key().size());
  for (const auto& [key, value] : result.items()) {
    std::cout << key << std::string(longest + 2 - key.size(), ' ') << brief(value) << '\n';
  }
}

void print_findings(const std::vector<std::string>& sentences) {
  if (!sentences.empty()) std::cout << "\nFindings:\n";
  for (const std::string& sentence : sentences) std::cout << "- " << sentence << '\n';
}

std::string describe(const Drop& drop) {
  return detail::concat(drop.metric, drop.after < drop.before ? " drops" : " jumps", " at step ", drop.step, ", from ",
                        brief(drop.before), " to ", brief(drop.after), " (plateau from step ", drop.plateau_start,
                        ", change from ", drop.start, " to ", drop.end, ")");
}

void ProgressBar::show(int64_t done, int64_t total, const std::string& note, double under_way) {
  using namespace std::chrono_literals;
  const auto now = Clock::now();
  if (!first_) {
    first_ = done;
    started_ = now;
  } else if (done < total && now - shown_ < (on_terminal() ? 100ms : 5s)) {
    return;
  }
  shown_ = now;

  std::string line = detail::concat(done, "/", total, "  ", note);
  const double elapsed = std::chrono::duration<double>(now - started_).count();
  if (done == total) {
    line += "  in " + clock_time(elapsed);
  } else if (const double worked = static_cast<double>(done - *first_) + under_way; worked > 0) {
    line += "  " + clock_time(elapsed * (static_cast<double>(total - done) - under_way) / worked) + " left";
  }
  line_is_open_ = on_terminal();
  if (!line_is_open_) {
    std::cerr << line << '\n';
    return;
  }
  const size_t room = terminal_columns() - 1;  // a line that wraps cannot be redrawn
  std::cerr << '\r' << (line.size() + 21 <= room ? bar(done, total) + " " + line : line.substr(0, room)) << "\033[K";
}

void ProgressBar::close() {
  if (std::exchange(line_is_open_, false)) std::cerr << '\n';
}

}  // namespace abrupt::command

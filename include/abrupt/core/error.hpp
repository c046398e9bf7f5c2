#pragma once

#include <filesystem>
#include <functional>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>

namespace abrupt {

namespace detail {

/// Its arguments as one string, the same in every locale.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const auto put = [&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, std::filesystem::path>) {
      text << part.string();  // without quotation marks
    } else {
      text << part;
    }
  };
  (put(parts), ...);
  return text.str();
}

}  // namespace detail

/// What the library throws. The message is the constructor's arguments, joined.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(const Parts&... parts) : std::runtime_error(detail::concat(parts...)) {}
};

/// An error that the user mends by changing a config, a file or an argument. The command exits with 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Receives what the user should know and the work can go on after. The library itself never prints.
using Warn = std::function<void(const std::string& message)>;

}  // namespace abrupt

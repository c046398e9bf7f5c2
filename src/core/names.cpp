#include "core/names.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>

namespace abrupt {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

bool fits(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string nearest(const std::string& name, const std::vector<std::string>& names) {
  const std::string start = name.substr(0, 100);
  // An abbreviation, such as "lr", is nearer to the name that has its letters in order than to any short name.
  const auto distance = [&](const std::string& other) {
    const size_t edits = edit_distance(start, other);
    const bool abbreviates = edits + start.size() == other.size() && other.starts_with(start.substr(0, 1));
    return abbreviates ? std::min<size_t>(edits, 2) : edits;
  };
  return names.empty() ? "" : *std::ranges::min_element(names, {}, distance);
}

}  // namespace abrupt

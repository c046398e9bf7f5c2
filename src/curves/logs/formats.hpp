#pragma once

#include <filesystem>
#include <string_view>

#include "abrupt/curves/logs.hpp"

namespace abrupt::logs {

enum class Format { events, numpy, pattern, json, numbers, table, printed };

/// The format of a file that begins with these bytes. The content tells it where it can, since logs have all sorts of
/// names.
Format format_of(const std::filesystem::path& path, std::string_view beginning, const LogOptions& options);

}  // namespace abrupt::logs

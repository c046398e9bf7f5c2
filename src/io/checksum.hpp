#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace abrupt {

/// CRC-32C. `before` is that of the bytes that came before these.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);
uint32_t file_crc32c(const std::filesystem::path& path);

}  // namespace abrupt

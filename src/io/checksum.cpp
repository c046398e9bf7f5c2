#include "io/checksum.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "io/files.hpp"

namespace abrupt {
namespace {

static_assert(std::endian::native == std::endian::little,
              "the file formats are read and written as they lie in memory");

/// tables[k][b] is the remainder of byte b followed by k zero bytes, so that eight bytes go in at a time.
constexpr auto tables = [] {
  std::array<std::array<uint32_t, 256>, 8> result{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& table : result) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ ((remainder & 1) * 0x82F63B78);
      table[byte] = remainder;
    }
  }
  return result;
}();

}  // namespace

uint32_t crc32c(std::string_view bytes, uint32_t before) {
  uint32_t crc = ~before;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= tables[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (const char byte : bytes) crc = (crc >> 8) ^ tables[0][(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return ~crc;
}

uint32_t file_crc32c(const std::filesystem::path& path) {
  std::ifstream file = open_input(path);
  std::vector<char> piece(1 << 16);
  uint32_t crc = 0;
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    crc = crc32c({piece.data(), static_cast<size_t>(file.gcount())}, crc);
  }
  return crc;
}

}  // namespace abrupt

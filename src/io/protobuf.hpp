#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace abrupt {

/// A field of a protocol buffer, as it lies on the wire.
struct WireField {
  uint64_t number = 0;
  uint64_t integer = 0;      ///< of a whole number
  std::string_view bytes{};  ///< of anything else
};

inline uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

/// Takes the first field off a message. Gives nothing at its end, or where it makes no sense.
inline std::optional<WireField> take_field(std::string_view& message) {
  enum WireType { whole_number = 0, eight_bytes = 1, counted_bytes = 2, four_bytes = 5 };
  if (message.empty()) return std::nullopt;
  const uint64_t key = take_varint(message), type = key & 7;
  if (type == whole_number) return WireField{.number = key >> 3, .integer = take_varint(message)};
  if (type != eight_bytes && type != counted_bytes && type != four_bytes) return std::nullopt;
  const uint64_t size = type == counted_bytes ? take_varint(message) : type == eight_bytes ? 8 : 4;
  if (size > message.size()) return std::nullopt;
  const WireField field = {.number = key >> 3, .bytes = message.substr(0, size)};
  message.remove_prefix(size);
  return field;
}

}  // namespace abrupt

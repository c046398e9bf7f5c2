#include "io/tensorboard.hpp"

#include <bit>
#include <chrono>

#include "io/checksum.hpp"

namespace abrupt {
namespace {

// The few protocol-buffer fields of tensorflow.Event that scalars need.
enum EventField { wall_time = 1, event_step = 2, file_version = 3, summary = 5, session_log = 7 };
enum ValueField { tag = 1, simple_value = 2 };
constexpr int summary_value = 1;
constexpr int session_status = 1;
constexpr int session_start = 1;

template <class Value>
std::string raw(Value value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(int number, int64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + raw(value); }
std::string field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}
std::string field(int number, float value) { return varint(number << 3 | 5) + raw(value); }

std::string with_masked_crc(const std::string& bytes) {
  return bytes + raw<uint32_t>(std::rotr(crc32c(bytes), 15) + 0xA282EAD8);
}

/// TensorBoard reads files in the order of their names, so they are numbered: a clock may go back.
std::filesystem::path next_file(const std::filesystem::path& folder) {
  create_folder(folder);
  for (int64_t number = 1'000'000'000;; ++number) {
    auto path = folder / ("events.out.tfevents." + std::to_string(number) + ".abrupt");
    if (!std::filesystem::exists(path)) return path;
  }
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& folder, int64_t first_step)
    : file_(next_file(folder), OutputFile::Mode::replace) {
  write_event(0, field(file_version, "brain.Event:2"));
  // TensorBoard ignores the first start that it sees, so a run's beginning has one too.
  write_event(first_step, field(session_log, field(session_status, int64_t{session_start})));
}

void EventFile::write(const Json& row) {
  std::string values;
  for (const auto& [name, value] : row.items()) {
    if (name == "step" || !value.is_number()) continue;
    values += field(summary_value, field(tag, name) + field(simple_value, value.get<float>()));
  }
  write_event(row.at("step"), field(summary, values));
}

void EventFile::write_event(int64_t step, const std::string& content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = field(wall_time, now.count()) + field(event_step, step) + content;
  file_.write(with_masked_crc(raw<uint64_t>(event.size())) + with_masked_crc(event));
}

}  // namespace abrupt

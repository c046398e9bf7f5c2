#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/names.hpp"
#include "curves/logs/arrays.hpp"
#include "io/files.hpp"

namespace abrupt::logs {
namespace {

constexpr std::string_view array_magic = "\x93NUMPY", member_magic = "PK\3\4";
constexpr size_t member_header_size = 30;

struct NumpyArray {
  size_t rows = 1, columns = 1;
  bool is_by_column = false;
  std::vector<double> values;

  double at(size_t row, size_t column) const {
    return values[is_by_column ? column * rows + row : row * columns + column];
  }
};

std::string_view take_bytes(std::string_view& bytes, size_t size) {
  if (size > bytes.size()) throw InputError("the file is cut short");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

template <class Value>
Value take_value(std::string_view& bytes) {
  Value value{};
  take_bytes(bytes, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

template <class Value>
double take_as_double(std::string_view& bytes) {
  return static_cast<double>(take_value<Value>(bytes));
}

/// The text between two marks that follow a key of the header, which is a Python dict.
std::string_view field_of(std::string_view header, std::string_view key, char open, char close) {
  const size_t place = header.find(key);
  const size_t first = place == std::string_view::npos ? place : header.find(open, place + key.size());
  if (first == std::string_view::npos) throw InputError("the array's header has no ", key);
  return header.substr(first + 1, header.find(close, first + 1) - first - 1);
}

NumpyArray take_array(std::string_view& bytes) {
  if (take_bytes(bytes, array_magic.size()) != array_magic) throw InputError("it is no array of NumPy's");
  const bool is_first_version = take_bytes(bytes, 2).front() == 1;
  const size_t header_size = is_first_version ? take_value<uint16_t>(bytes) : take_value<uint32_t>(bytes);
  const std::string_view header = take_bytes(bytes, header_size);
  const std::string_view type = field_of(header, "'descr':", '\'', '\''),
                         shape = field_of(header, "'shape':", '(', ')');
  const auto take = type == "<f8"   ? take_as_double<double>
                    : type == "<f4" ? take_as_double<float>
                    : type == "<i8" ? take_as_double<int64_t>
                    : type == "<i4" ? take_as_double<int32_t>
                                    : nullptr;
  if (take == nullptr || header.find("'descr': [") != std::string_view::npos) {
    throw InputError("the array's type is ", type, ", but must be float32, float64, int32 or int64");
  }
  std::vector<size_t> sizes;  // without those of 1
  for (const char *digit = shape.data(), *const end = digit + shape.size(); digit < end; ++digit) {
    size_t size = 1;
    digit = std::from_chars(digit, end, size).ptr;
    if (size != 1) sizes.push_back(size);
  }
  if (sizes.size() > 2) throw InputError("the array's shape is (", shape, "); save one curve at a time");
  sizes.resize(2, 1);
  if (sizes[0] > bytes.size() || sizes[1] > bytes.size() || sizes[0] * sizes[1] > bytes.size()) {
    throw InputError("the file is cut short");
  }
  NumpyArray array = {sizes[0], sizes[1], header.find("'fortran_order': True") != std::string_view::npos,
                      std::vector<double>(sizes[0] * sizes[1])};
  for (double& value : array.values) value = take(bytes);
  return array;
}

/// `numpy.savez` stores its arrays one after another, each behind a header of the zip format.
std::vector<Column> take_named_arrays(std::string_view bytes) {
  std::vector<Column> columns;
  while (bytes.starts_with(member_magic)) {
    std::string_view header = take_bytes(bytes, member_header_size).substr(8);
    if (take_value<uint16_t>(header) != 0) {
      throw InputError("it is compressed; unzip it and name an array, or save it with numpy.savez");
    }
    header.remove_prefix(16);
    const std::string name = std::filesystem::path(take_bytes(bytes, take_value<uint16_t>(header))).stem().string();
    take_bytes(bytes, take_value<uint16_t>(header));
    NumpyArray array = naming(name, [&] { return take_array(bytes); });
    if (array.columns == 1 && array.rows > 1) columns.push_back({name, std::move(array.values)});
  }
  return columns;
}

}  // namespace

bool begins_numpy_file(std::string_view bytes) {
  return bytes.starts_with(array_magic) ||
         (bytes.starts_with(member_magic) && bytes.substr(0, 300).find(".npy") != std::string_view::npos);
}

void read_numpy_rows(const std::filesystem::path& path, std::string_view curve, const VisitRow& visit) {
  static_assert(std::endian::native == std::endian::little);
  if (!is_regular_file(path)) throw InputError(path, " is NumPy's, which must be a file and not a pipe");
  const std::string file = read_file(path, size_t{1} << 30);
  std::string_view bytes = file;
  if (bytes.starts_with(member_magic)) {
    return visit_columns(naming(path, [&] { return take_named_arrays(bytes); }), visit);
  }
  const NumpyArray array = naming(path, [&] { return take_array(bytes); });
  std::vector<double> numbers(array.columns);
  Row row;
  for (size_t index = 0; index < array.rows; ++index) {
    for (size_t column = 0; column < array.columns; ++column) numbers[column] = array.at(index, column);
    if (!name_numbers(numbers, curve, row)) {
      throw InputError(path, " has ", array.rows, " rows of ", array.columns,
                       " numbers; save one curve, or rows of a step and a value, or name the curves with numpy.savez");
    }
    visit(row);
  }
}

}  // namespace abrupt::logs

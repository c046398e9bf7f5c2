#include "abrupt/core/fields.hpp"

#include <algorithm>
#include <cmath>

#include "abrupt/core/error.hpp"
#include "core/key_error.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"

namespace abrupt {
namespace {

[[noreturn]] void refuse_value(const std::string& path, const Json& value, const std::string& reason) {
  constexpr size_t longest = 80;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  throw KeyError(path, path, " is ", text.substr(0, longest), text.size() > longest ? "…" : "", ", ", reason);
}

std::string bound_text(double value) {
  return value == std::floor(value) && std::abs(value) < 1e18 ? std::to_string(static_cast<int64_t>(value))
                                                              : detail::concat(value);
}

void check_range(const Json& json, const std::string& path, Range range) {
  const auto value = json.get<double>();
  if (!std::isfinite(value)) refuse_value(path, json, "but must be finite");
  if (value < range.low || (range.excludes_low && value == range.low)) {
    refuse_value(path, json,
                 (range.excludes_low ? "but must be above " : "but must be at least ") + bound_text(range.low));
  }
  if (value > range.high || (range.excludes_high && value == range.high)) {
    refuse_value(path, json,
                 (range.excludes_high ? "but must be below " : "but must be at most ") + bound_text(range.high));
  }
}

template <class Integer>
Integer decode_integer(const Json& json, const std::string& path, Range range) {
  if (!json.is_number() || json.get<double>() != std::floor(json.get<double>())) {
    refuse_value(path, json, "but must be a whole number");
  }
  check_range(json, path, range);
  constexpr double exact_up_to = 0x1p53;  // above 2^53, a JSON float may be a rounded integer
  const bool representable = json.is_number_unsigned()
                                 ? std::in_range<Integer>(json.get<uint64_t>())
                                 : (json.is_number_integer() || std::abs(json.get<double>()) <= exact_up_to) &&
                                       std::in_range<Integer>(json.get<int64_t>());
  if (!representable) {
    refuse_value(path, json,
                 detail::concat("but must be an exact integer from ", std::numeric_limits<Integer>::min(), " to ",
                                std::numeric_limits<Integer>::max()));
  }
  return json.get<Integer>();
}

}  // namespace

Fields::Fields(Json object, std::string path, std::set<std::string> droppable)
    : given_(std::move(object)), path_(std::move(path)), droppable_(std::move(droppable)) {
  if (!given_.is_object()) refuse_value(path_.empty() ? "the config" : path_, given_, "but must be an object");
}

void Fields::read(const std::string& key, Json& value) {
  if (const Json* given = find_given(key)) value = *given;
  resolved_[key] = value;
}

void Fields::choose(const std::string& key, std::string& value, const std::vector<std::string>& names) {
  if (value.empty() && find_given(key) == nullptr) {
    throw KeyError(path_of(key), path_of(key), " is missing; it must be one of ", listing(names));
  }
  read(key, value);
  if (std::ranges::find(names, value) == names.end()) {
    const bool is_own_type = key == "type" && value.find('.') != std::string::npos;  // built-in names hold no dot
    refuse(key, "but must be one of " + listing(names) + did_you_mean(value, names) +
                    (is_own_type ? " (register a type of your own first; the command takes --plugin FILE.py)" : ""));
  }
}

Json Fields::nest(const std::string& key, const std::function<void(Fields&)>& read_object, const Json& otherwise) {
  Fields inner(peek(key).is_null() ? otherwise : peek(key), path_of(key), droppable_);
  read_object(inner);
  return resolved_[key] = inner.finish();
}

const Json& Fields::peek(const std::string& key) const {
  static const Json nothing;
  const Json* given = find_given(key);
  return given != nullptr ? *given : nothing;
}

void Fields::refuse(const std::string& key, const std::string& reason) const {
  refuse_value(path_of(key), resolved_.value(key, peek(key)), reason);
}

std::string Fields::path_of(const std::string& key) const { return path_.empty() ? key : path_ + "." + key; }

Json Fields::finish() const {
  for (const auto& [key, value] : given_.items()) {
    if (resolved_.contains(key) || droppable_.contains(path_of(key))) continue;
    const auto known = keys_of(resolved_.get_ref<const Json::object_t&>());
    throw KeyError(path_of(key), "unknown key ", path_of(key).substr(0, 200), guess_or_choices(key, known));
  }
  return resolved_;
}

const Json* Fields::find_given(const std::string& key) const {
  const auto found = given_.find(key);
  return found == given_.end() ? nullptr : &*found;
}

void Fields::decode(const Json& json, const std::string& path, bool& value, Range /*range*/) {
  if (!json.is_boolean()) refuse_value(path, json, "but must be true or false");
  value = json.get<bool>();
}

void Fields::decode(const Json& json, const std::string& path, int& value, Range range) {
  value = decode_integer<int>(json, path, range);
}

void Fields::decode(const Json& json, const std::string& path, int64_t& value, Range range) {
  value = decode_integer<int64_t>(json, path, range);
}

void Fields::decode(const Json& json, const std::string& path, uint64_t& value, Range range) {
  value = decode_integer<uint64_t>(json, path, range);
}

void Fields::decode(const Json& json, const std::string& path, double& value, Range range) {
  if (!json.is_number()) refuse_value(path, json, "but must be a number");
  check_range(json, path, range);
  value = json.get<double>();
}

void Fields::decode(const Json& json, const std::string& path, std::string& value, Range /*range*/) {
  if (!json.is_string()) refuse_value(path, json, "but must be a string");
  value = json.get<std::string>();
}

void Fields::require_list(const Json& json, const std::string& path) {
  if (!json.is_array()) refuse_value(path, json, "but must be a list");
}

}  // namespace abrupt

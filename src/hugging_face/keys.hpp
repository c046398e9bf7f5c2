#pragma once

#include <optional>
#include <string>
#include <vector>

#include "abrupt/core/fields.hpp"
#include "hugging_face/config.hpp"

/// The keys of a config.json that several families have. What is absent has the value `otherwise`.
namespace abrupt::hugging_face {

template <class Value>
Value value_of(Fields& fields, const std::string& key, Value otherwise, Range range = {}) {
  fields.read(key, otherwise, range);
  return otherwise;
}

int64_t size_of(Fields& fields, const std::string& key, int64_t otherwise);

/// For a size that may be null.
std::optional<int64_t> optional_size_of(Fields& fields, const std::string& key, std::optional<int64_t> otherwise = {});

/// Refuses all but one value of a key, which is also what its absence means.
void require(const Fields& fields, const std::string& key, const Json& only, const std::string& reason);

/// Our name for it.
std::string activation_of(Fields& fields, const std::string& key, std::string name);

struct Sizes {
  int64_t width, layers, heads, positions;
};

/// Under the names that all of Hugging Face's models know.
Sizes read_sizes(Fields& fields, const Sizes& otherwise, Json& model);

void read_padding(Fields& fields, std::optional<int64_t> token, HuggingFaceConfig& config);
void read_dropouts(Fields& fields, const std::vector<std::string>& keys, double otherwise, HuggingFaceConfig& config);

void read_gpt_neox(Fields& fields, HuggingFaceConfig& config);
void read_llama(Fields& fields, HuggingFaceConfig& config);
void read_mistral(Fields& fields, HuggingFaceConfig& config);
void read_olmo2(Fields& fields, HuggingFaceConfig& config);
void read_qwen2(Fields& fields, HuggingFaceConfig& config);
void read_qwen3(Fields& fields, HuggingFaceConfig& config);

}  // namespace abrupt::hugging_face

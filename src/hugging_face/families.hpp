#pragma once

#include <map>
#include <string>

#include "abrupt/core/json.hpp"
#include "abrupt/model/options.hpp"

namespace abrupt {

/// What tells one of Hugging Face's classes from another.
struct Scheme {
  const char* title;
  Json needs;  ///< of our `model`
  Json config;
  std::string base;
  std::string blocks;  ///< what stands before a block's number
  /// Its name for each of our modules. Those that share a name are joined along their outputs, in our order.
  std::map<std::string, std::string> modules;
  bool language_head = false;  ///< whose readout may be tied
  bool readout_bias = true;
  AttentionBiases attention_biases = AttentionBiases::all;
  bool mlp_biases = true;
  bool transposed = false;      ///< the blocks' matrices
  bool joined_by_head = false;  ///< one head's query, key and value come before the next head's
};

/// The class of the family that `options.type` names. The options are filled in.
Scheme scheme_of(const ModelOptions& options, const Dimensions& dimensions);

/// The same for GPT-NeoX, LLaMA and its relatives.
Scheme rotary_scheme_of(const ModelOptions& options, const Dimensions& dimensions);

/// A class's `own` needs, and where those say nothing, that the model has none of what only a few families have.
Json plain_but(const Json& own);
const char* activation_name(const BlockForm& form);
bool gives_tokens_without_bias(const ModelOptions& options, const Dimensions& dimensions);

}  // namespace abrupt

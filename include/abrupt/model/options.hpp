#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "abrupt/ops/block_form.hpp"

namespace abrupt {

/// The deviation of each component's first weights. Biases start at 0, and the scales of norms at 1.
struct InitialDeviations {
  double attention = 0.02;
  double mlp = 0.02;
  double token_embedding = 0.02;
  double position_embedding = 0.02;
  double readout = 0.02;
};

/// A factor for each parameter, which lets one deviation or one learning rate serve models of any width and depth.
struct Scaling {
  double fan_in = 0;  ///< a matrix gets (`base_fan_in` / its inputs) to this power
  int64_t base_fan_in = 1;
  double depth = 0;  ///< the matrix that ends a residual branch gets 1 / (2 × layers) to this power
  std::map<std::string, double> factors{};  ///< further ones, by component or by pattern of parameter names
};

/// What the model is given of a token: a learned row of its own, or a learned linear map of the number that it stands
/// for and of whether it is the mask.
enum class Input { tokens, values };

/// Which of attention's four maps have a bias. `same` is all or none, as the model's `biases` says.
enum class AttentionBiases { same, none, query_key_value, all };

/// The `model` of a config. The defaults are the `bert` preset at the paper's size.
struct ModelOptions {
  std::string type = "bert";  ///< a new one takes effect when the options are used, as by `with_preset`
  int64_t width = 768;
  int64_t layers = 4;
  std::optional<int64_t> mlp_width;  ///< 4 × width if empty; 0 for attention-only blocks
  std::optional<int64_t> positions;  ///< the longest sequence; the task's length if empty
  BlockForm block;
  bool biases = true;
  bool tied_readout = false;          ///< the readout's matrix is the token embedding
  std::optional<int64_t> zero_token;  ///< a token whose embedding is held at zero
  InitialDeviations init_std;
  bool readout_bias = true;  ///< if there are `biases` at all
  Input input = Input::tokens;
  std::string applied_preset = "bert";  ///< what the other members were chosen for; `with_preset` keeps it
  /// BERT's masked-language head: a dense map, the activation and a norm come before the readout.
  bool readout_transform = false;
  bool token_type = false;  ///< one more learned row, BERT's first token type, is added to every embedding
  /// A token whose embedding gets no gradient from the input. A tied readout still trains it.
  std::optional<int64_t> padding_token{};
  Scaling init_scaling{};  ///< multiplies `init_std`
  AttentionBiases attention_biases = AttentionBiases::same;
  double dropout = 0;  ///< in training: of the embeddings, of attention's patterns, and of what each branch adds
};

/// What a task needs of a model.
struct Dimensions {
  int64_t vocabulary = 0;
  int64_t positions = 0;
  int64_t outputs = 1;  ///< at each position: the number of classes, or of real numbers
  bool causal = false;  ///< later tokens give the answers away, so the model must not see them
  /// The number that each token stands for, NaN for the mask; empty if tokens are not numbers.
  std::vector<float> token_values{};
  bool masked_language = false;  ///< the answers are the tokens that the input hides, which `bert` has a head for
  int64_t features = 0;          ///< real numbers at each position, beside tokens or, with a `vocabulary` of 0, alone
  std::string why_no_transformer{};  ///< if the built-in transformer does not suit the task, what its user is told

  bool operator==(const Dimensions&) const = default;
};

/// The options under another `type`. What the old preset chose is now the new one's choice, and what had been changed
/// from it stays. Call this first to set a member against the new preset, such as a `gpt2` that is not tied.
ModelOptions with_preset(ModelOptions options, const std::string& type, const Dimensions& dimensions);

}  // namespace abrupt

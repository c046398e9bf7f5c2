#pragma once

#include "abrupt/core/fields.hpp"
#include "abrupt/model/architecture.hpp"
#include "abrupt/model/options.hpp"
#include "methods/causal/ops/attention.hpp"

// What FiP, the order model and Cond-FiP share. In all of them a position is a variable, and its features are its
// cells.

namespace abrupt::causal {

struct Sizes {
  int64_t width, layers, heads, head_width, mlp_width;

  /// Reads the config's keys over the sizes that it holds.
  void read(Fields& fields);
};

/// The parameters of a model, added in the order of their use.
class Layout {
 public:
  void add_linear(const std::string& name, int64_t outputs, int64_t inputs, Component component, bool has_bias = true);
  void add_norm(const std::string& name, int64_t width);
  void add_embedding(const std::string& name, int64_t rows, int64_t width, Component component);
  void add_attention(const std::string& prefix, const Sizes& sizes);
  void add_mlp(const std::string& prefix, const Sizes& sizes);

  std::optional<int64_t> layer;  ///< of what is added next
  std::vector<PlannedParameter> parameters;
};

/// The weights of one call, and how it computes. Names are whole.
struct Pass {
  const Weights& weights;
  const ActiveHooks& hook;
  const Compute& compute;

  at::Tensor linear(const std::string& name, const at::Tensor& input) const;
  at::Tensor norm(const std::string& name, const at::Tensor& input) const;
  at::Tensor mlp(const std::string& prefix, const at::Tensor& input) const;
  ops::AttentionWeights attention(const std::string& prefix, int64_t heads) const;
  /// In fp32, since a real answer in bf16 would keep under three digits.
  at::Tensor read_out(const std::string& name, const at::Tensor& input) const;
};

class Network : public Architecture {
 public:
  /// With the variances of PyTorch's layers, and biases of 0 but for that of `embed`.
  void initialize(const Parameter& parameter, uint64_t seed) const override;
  std::string training_kernels(const Compute& compute, bool has_mask) const override;
};

/// What each variable may read, bool [batch, effect, cause]: the attention mask, or without one the earlier variables.
/// It is never the variable itself.
at::Tensor causes_in(const Inputs& inputs);

/// These names in each of the blocks under `prefix`.
std::vector<std::string> in_blocks(const std::string& prefix, int64_t layers, std::initializer_list<const char*> names);

/// Refuses the model's `type` unless the task `fits`, has features and has no tokens. `tasks` names those that do.
void require_task(const Fields& fields, const Dimensions& dimensions, bool fits, const std::string& tasks);

}  // namespace abrupt::causal

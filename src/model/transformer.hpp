#pragma once

#include "abrupt/model/architecture.hpp"
#include "abrupt/model/options.hpp"
#include "ops/block.hpp"

namespace abrupt {

/// BERT, GPT-2, GPT-NeoX, LLaMA, its relatives, and all between.
class TransformerArchitecture : public Architecture {
 public:
  /// Refuses options that a config could not hold.
  TransformerArchitecture(ModelOptions options, Dimensions dimensions);

  std::vector<PlannedParameter> parameters() const override;
  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override;
  void initialize(const Parameter& parameter, uint64_t seed) const override;
  Weights buffers() const override;
  std::vector<std::string> hook_points() const override;
  std::vector<std::string> detailed_hook_points() const override;
  std::vector<std::string> state_points() const override;
  std::vector<std::string> patch_points() const override;
  bool is_causal() const override { return options_.block.causal; }

  /// The same from the input of the block `layer` on.
  at::Tensor forward_from(int64_t layer, at::Tensor state, const Weights& weights, const at::Tensor& attention_mask,
                          const ActiveHooks& hook, const Compute& compute) const;

  const ModelOptions& options() const { return options_; }

  /// [vocabulary, width]; undefined if the model reads no tokens.
  at::Tensor token_table(const Weights& weights) const;

 protected:
  /// Computes the block whose names begin with `prefix`.
  virtual at::Tensor block(const ops::BlockCall& call, const std::string& prefix, const Weights& weights) const;

 private:
  at::Tensor through_block(at::Tensor state, const std::string& prefix, const Weights& weights, const at::Tensor& mask,
                           const ActiveHooks& hook, const Compute& compute) const;

  ModelOptions options_;
  Dimensions dimensions_;
};

ops::BlockWeights block_weights(const Weights& weights, const std::string& prefix);

}  // namespace abrupt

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
  ModelSizes model_sizes() const override;
  void constrain(const Parameter& parameter) const override;
  at::Tensor token_embeddings(const Weights& weights) const override;
  bool has_tied_readout() const override { return options_.tied_readout; }
  at::Tensor normalize_last_state(const at::Tensor& state, const Weights& weights) const override;
  std::vector<std::string> entry_points() const override;
  at::Tensor forward_from(int64_t layer, at::Tensor state, const Weights& weights, const at::Tensor& attention_mask,
                          const ActiveHooks& hook, const Compute& compute) const override;
  std::string training_kernels(const Compute& compute, bool has_mask) const override;
  Json kernel_details(const Compute& compute, bool has_mask) const override;
  double activation_bytes(int64_t sequences, int64_t positions, const Compute& compute) const override;
  const ModelOptions* weight_layout() const override { return &options_; }

 protected:
  /// Computes the block whose names begin with `prefix`.
  virtual at::Tensor block(const ops::BlockCall& call, const std::string& prefix, const Weights& weights) const;

 private:
  at::Tensor dropped_out(const at::Tensor& activation, const Inputs& inputs, const std::string& point) const;
  at::Tensor through_block(at::Tensor state, const std::string& prefix, const Weights& weights, const at::Tensor& mask,
                           const ActiveHooks& hook, const Compute& compute) const;

  ModelOptions options_;
  Dimensions dimensions_;
};

ops::BlockWeights block_weights(const Weights& weights, const std::string& prefix);

}  // namespace abrupt

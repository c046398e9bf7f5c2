#pragma once

#include "methods/causal/models/table_blocks.hpp"

// Mahajan et al., "Zero-Shot Learning of Causal Models" (2024). Tables are [table, variable, sample], and their
// `parents` bool [table, effect, cause].

namespace abrupt::causal {

/// From a table and its graph to each cell without its noise.
class CondFipEncoder : public Network {
 public:
  explicit CondFipEncoder(Fields& fields);

  std::vector<PlannedParameter> parameters() const override;
  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override;
  std::vector<std::string> hook_points() const override { return blocks_.hook_points(); }
  std::vector<std::string> state_points() const override { return {}; }

  int64_t width() const { return blocks_.sizes.width; }
  /// [table, variable, sample, width]
  at::Tensor embed(const Pass& pass, const at::Tensor& tables, const at::Tensor& parents) const;
  /// From those embeddings to the cells without their noise.
  static at::Tensor denoise(const Pass& pass, const at::Tensor& embeddings);

 private:
  TableBlocks blocks_ = {"encoder.", {.width = 256, .layers = 4, .heads = 8, .head_width = 32, .mlp_width = 512}};
  int64_t readout_width_ = 1024;
};

/// From a table and its graph to the mechanisms, at other rows. Those are the last of the features, one for each
/// output. With `refit`, a ridge regression on the table's own rows corrects the decoder's last linear map.
class CondFip : public Network {
 public:
  /// What a table says of each variable, [table, 1, variable, width].
  struct Condition {
    at::Tensor directions, offsets, modulation;
    at::Tensor refit{};  ///< the ridge regression's weights, fp64 [table, variable, feature, 1], once it is fitted
  };

  CondFip(Fields& fields, int64_t queries);

  std::vector<PlannedParameter> parameters() const override;
  at::Tensor forward(const Weights& weights, const Inputs& inputs, const ActiveHooks& hook,
                     const Compute& compute) const override;
  std::vector<std::string> hook_points() const override;
  std::vector<std::string> state_points() const override { return {}; }

  const CondFipEncoder& encoder() const { return *encoder_; }
  Condition condition(const Pass& pass, const at::Tensor& embeddings, const at::Tensor& parents) const;
  bool refits() const { return refits_; }
  /// The condition with its `refit` fitted to the `rows` [table, row, variable].
  Condition refitted(const Pass& pass, Condition condition, const at::Tensor& rows, const at::Tensor& parents) const;
  /// From x to f(x), both [table, row, variable].
  at::Tensor decode(const Pass& pass, const Condition& condition, const at::Tensor& rows,
                    const at::Tensor& parents) const;

 private:
  /// The decoder's last state, [table, row, variable, width].
  at::Tensor last_state(const Pass& pass, const Condition& condition, const at::Tensor& rows,
                        const at::Tensor& parents) const;

  std::unique_ptr<CondFipEncoder> encoder_;
  Sizes sizes_ = {.width = 256, .layers = 4, .heads = 8, .head_width = 64, .mlp_width = 512};
  TableBlocks conditioner_ = {"condition.", sizes_};
  int64_t queries_;
  bool refits_ = false;
};

}  // namespace abrupt::causal

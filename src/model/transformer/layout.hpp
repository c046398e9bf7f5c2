#pragma once

#include <array>

#include <optional>
#include <string>
#include <vector>

#include "abrupt/model/options.hpp"
#include "abrupt/model/parameter.hpp"

namespace abrupt {

/// The options with the preset applied, and `mlp_width` and `positions` filled in.
ModelOptions filled_in(ModelOptions options, const Dimensions& dimensions);

int64_t head_width_of(const ModelOptions& options);

/// Never `same`.
AttentionBiases attention_biases_of(const ModelOptions& options);

std::vector<PlannedParameter> plan_parameters(const ModelOptions& given, const Dimensions& dimensions);

/// Why a component or a pattern of names selects nothing of `plan`, if it does not.
std::optional<std::string> selector_fault(const std::string& selector, const std::vector<PlannedParameter>& plan);

/// The points of a block that have a copy of the residual stream for each head.
inline constexpr std::array head_detail_points = {"hook_q_input", "hook_k_input", "hook_v_input", "attn.hook_result"};

/// The names of the ordinary hook points, in the order in which they run.
std::vector<std::string> hook_points(const ModelOptions& options);

/// Those inside the norms, and those at which a single head or MLP reads or writes the residual stream.
std::vector<std::string> detailed_hook_points(const ModelOptions& options);

/// `blocks.L.NAME` for each block.
std::vector<std::string> in_each_block(const ModelOptions& options, const std::string& name);

/// "blocks.L.", with which the names of a block's parameters and hook points begin.
std::string block_prefix(int64_t layer);

/// The hook point at a block's output.
std::string output_hook(const BlockForm& form);

}  // namespace abrupt

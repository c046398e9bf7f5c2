#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "ops/back_end.hpp"
#include "ops/cpu/batch.hpp"
#include "ops/cpu/instruction_sets.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops {
namespace {

/// In the order of `cpu::Part`.
constexpr std::array<Affine BlockWeights::*, cpu::part_count> block_parts = {
    &BlockWeights::query,     &BlockWeights::key,        &BlockWeights::value,    &BlockWeights::attention_output,
    &BlockWeights::mlp_input, &BlockWeights::mlp_output, &BlockWeights::mlp_gate, &BlockWeights::attention_norm,
    &BlockWeights::mlp_norm,  &BlockWeights::query_norm, &BlockWeights::key_norm};

/// The weight and the bias of each part in turn, contiguous. What is absent is undefined.
variable_list flatten(const BlockWeights& weights) {
  variable_list tensors;
  for (const auto part : block_parts) {
    for (const at::Tensor& tensor : {(weights.*part).weight, (weights.*part).bias})
      tensors.push_back(tensor.defined() ? tensor.contiguous() : tensor);
  }
  return tensors;
}

cpu::BlockData block_data(at::TensorList tensors) {
  cpu::BlockData data;
  for (int part = 0; part < cpu::part_count; ++part) {
    if (tensors[2 * part].defined()) data[part] = {as_rows(tensors[2 * part]), floats(tensors[2 * part + 1])};
  }
  return data;
}

/// The outputs and inputs of a map. A norm has as many weights as the first.
std::array<int64_t, 2> sizes_of(int part, const BlockForm& form, int64_t width, int64_t mlp_width) {
  const int64_t head_width = form.head_width.value_or(width / form.heads);
  const int64_t query_width = form.heads * head_width, key_width = form.key_heads.value_or(form.heads) * head_width;
  if (part >= cpu::query_norm && form.query_key_norm == QueryKeyNorm::each_head) return {head_width};
  if (part == cpu::query || part == cpu::query_norm) return {query_width, width};
  if (part == cpu::key || part == cpu::value || part == cpu::key_norm) return {key_width, width};
  if (part == cpu::mlp_input || part == cpu::mlp_gate) return {mlp_width, width};
  return {width, part == cpu::mlp_output ? mlp_width : query_width};
}

bool has_part(int part, const BlockForm& form, bool has_mlp) {
  if (part >= cpu::query_norm) return form.query_key_norm != QueryKeyNorm::none;
  if (part == cpu::mlp_gate) return has_mlp && form.gated_mlp;
  return has_mlp || part < cpu::mlp_input || part == cpu::attention_norm;
}

/// The kernels trust sizes and types. Anything else goes to the definition, which computes it or says what is wrong.
bool block_fits_kernels(const at::Tensor& input, const variable_list& tensors, const BlockForm& form) {
  if (!is_cpu_fp32(input) || input.dim() != 3 || input.numel() == 0) return false;
  const bool has_mlp = tensors[2 * cpu::mlp_input].defined();
  const int64_t width = input.size(2), mlp_width = has_mlp ? tensors[2 * cpu::mlp_input].size(0) : 0;
  const int64_t key_heads = form.key_heads.value_or(form.heads);
  if ((has_mlp && mlp_width < 1) || form.heads < 1 || key_heads < 1 || form.heads % key_heads != 0) return false;
  const int64_t head_width = form.head_width.value_or(width / form.heads), turned = turned_width(head_width, form);
  if (head_width < 1 || form.attention_window.value_or(1) < 1) return false;
  if (form.position_encoding == PositionEncoding::rotary && (turned < 2 || turned % 2 != 0 || turned > head_width))
    return false;
  for (int part = 0; part < cpu::part_count; ++part) {
    const at::Tensor &weight = tensors[2 * part], &bias = tensors[2 * part + 1];
    if (weight.defined() != has_part(part, form, has_mlp)) return false;
    if (!weight.defined()) continue;
    const std::array sizes = sizes_of(part, form, width, mlp_width);
    const at::IntArrayRef matrix = sizes, vector = matrix.slice(0, 1);
    if (!is_cpu_fp32(weight) || weight.sizes() != (part < cpu::map_count ? matrix : vector)) return false;
    if (!bias.defined()) continue;
    if (!is_cpu_fp32(bias) || bias.sizes() != vector) return false;
    if (part >= cpu::map_count && form.norm == NormKind::rms_norm) return false;
  }
  return true;
}

/// What the backward pass must know besides the operands.
struct SavedCall {
  cpu::Block block;
  cpu::Plan plan;
  AttentionEdit edit;
  variable_list owned{};  ///< the tensors of the block's turns and edits
};

/// The gradients of the operands that need one, by the definition, which autograd can differentiate again.
variable_list differentiable_gradients(const AutogradContext* context, const SavedCall& call, const variable_list& kept,
                                       const variable_list& output_gradients) {
  BlockWeights weights;
  variable_list operands = {kept[2 * cpu::part_count]}, wanted;
  std::copy_if(kept.begin(), kept.begin() + 2 * cpu::part_count, std::back_inserter(operands),
               std::mem_fn(&at::Tensor::defined));
  for (int part = 0; part < cpu::part_count; ++part) weights.*block_parts[part] = {kept[2 * part], kept[2 * part + 1]};
  for (size_t index = 0; index < operands.size(); ++index) {
    if (context->needs_input_grad(index)) wanted.push_back(operands[index]);
  }
  const at::Tensor output =
      plain_block({.input = operands.front(), .weights = weights, .form = call.block.form, .edit = call.edit});
  const variable_list found = torch::autograd::grad({output}, wanted, output_gradients, true, true);
  variable_list gradients(operands.size() + 2);  // the last two are for the arguments that are not tensors
  for (size_t index = 0, next = 0; index < operands.size(); ++index) {
    if (context->needs_input_grad(index)) gradients[index] = found[next++];
  }
  return gradients;
}

struct TunedBlock : torch::autograd::Function<TunedBlock> {
  /// `operands` are the input, then those of `tensors` that are defined.
  static at::Tensor forward(AutogradContext* context, at::TensorList operands, const variable_list* tensors,
                            const SavedCall* call) {
    const at::Tensor& input = operands.front();
    const auto output = pooled_tensor(input.sizes());
    const auto saved = pooled_tensor({cpu::saved_size(call->block, call->plan, input.size(0))});
    cpu::forward(call->block, call->plan, as_rows(input), as_rows(output), floats(saved));

    variable_list kept = *tensors;
    kept.insert(kept.end(), {input, saved});
    context->save_for_backward(std::move(kept));
    remember(context->saved_data, *call);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const variable_list kept = context->get_saved_variables();
    const at::Tensor &input = kept[2 * cpu::part_count], &saved = kept.back();
    auto call = recall<SavedCall>(context->saved_data);
    if (at::GradMode::is_enabled()) return differentiable_gradients(context, call, kept, output_gradients);
    call.block.weights = block_data(kept);

    variable_list gradients = {pooled_tensor(input.sizes())};
    cpu::BlockData targets = call.block.weights;
    for (int index = 0; index < 2 * cpu::part_count; ++index) {
      if (!kept[index].defined()) continue;
      const bool wanted = context->needs_input_grad(gradients.size());
      gradients.push_back(wanted ? pooled_tensor(kept[index].sizes()) : at::Tensor());
      (index % 2 == 0 ? targets[index / 2].weight.data : targets[index / 2].bias) = floats(gradients.back());
    }
    const auto gradient = output_gradients.front().contiguous();
    cpu::backward(call.block, call.plan, as_rows(input), floats(saved), as_rows(gradient), as_rows(gradients.front()),
                  targets);
    gradients.resize(gradients.size() + 2);  // for the arguments that are not tensors
    return gradients;
  }
};

/// From a tensor of an `AttentionEdit` to the kernels' layout. `owned` keeps the memory.
cpu::EditData edit_data(const at::Tensor& tensor, variable_list& owned) {
  if (!tensor.defined()) return {};
  const int64_t queries = tensor.size(2), padded = cpu::divide_up(queries, cpu::edit_padding) * cpu::edit_padding;
  const at::Tensor& laid_out =
      owned.emplace_back(tensor.new_zeros({tensor.size(0), tensor.size(1), tensor.size(3), padded}));
  laid_out.slice(3, 0, queries).copy_(tensor.mT());
  const auto stride = [&](int64_t axis) { return laid_out.size(axis) > 1 ? laid_out.stride(axis) : 0; };
  return {{floats(laid_out), tensor.size(3), padded, padded}, stride(0), stride(1)};
}

bool edit_fits_kernels(const AttentionEdit& edit, const at::Tensor& input, int64_t heads) {
  const auto fits = [&](const at::Tensor& tensor, int64_t keys) {
    return !tensor.defined() ||
           (is_cpu_fp32(tensor) && tensor.dim() == 4 && (tensor.size(0) == 1 || tensor.size(0) == input.size(0)) &&
            (tensor.size(1) == 1 || tensor.size(1) == heads) && tensor.size(2) == input.size(1) &&
            tensor.size(3) == keys);
  };
  return fits(edit.offsets, input.size(1)) && fits(edit.given, input.size(1)) && fits(edit.own_share, 1) &&
         edit.given.defined() == edit.own_share.defined();
}

SavedCall plan_call(const BlockCall& asked, const variable_list& tensors) {
  const int64_t positions = asked.input.size(1);
  SavedCall call = {{asked.form, positions, block_data(tensors), asked.compute.precision, {}}, {}, asked.edit};
  call.plan = cpu::plan_batch(call.block, asked.input.size(0));
  if (asked.form.position_encoding == PositionEncoding::rotary) {
    const at::Tensor turns =
        call.owned.emplace_back(rotary_turns(positions, call.block.head_width(), asked.form, c10::kCPU));
    call.block.turns = {as_rows(turns[0]), as_rows(turns[1])};
  }
  call.block.offsets = edit_data(asked.edit.offsets, call.owned);
  call.block.own_share = edit_data(asked.edit.own_share, call.owned);
  call.block.given = edit_data(asked.edit.given, call.owned);
  return call;
}

std::optional<std::string> tuned_kernels(const BlockForm& form, const Compute& compute) {
  [[maybe_unused]] const auto& [heads, norm, norm_place, norm_epsilon, activation, causal, key_heads, gated_mlp,
                                position_encoding, rotary_base, rotary_fraction, rotary_scaling, head_width,
                                query_key_norm, parallel_branches, attention_window] = form;
  if (parallel_branches && norm_place == NormPlace::post) return std::nullopt;
  const bool serves =
      compute.kernels == Kernels::tuned && compute.device.is_cpu() && cpu::has_kernels_for(compute.precision);
  if (!serves) return std::nullopt;
  return compute.precision == Precision::bf16 ? cpu::kernels().name : cpu::kernels().name_without_amx;
}

bool supports_block(const BlockCall& call) {
  const auto& [input, weights, form, compute, mask, tap, taps_norms, taps_heads, edit] = call;
  [[maybe_unused]] const auto& [query, key, value, attention_output, attention_norm, mlp_input, mlp_output, mlp_norm,
                                mlp_gate, query_norm, key_norm] = weights;
  return tuned_kernels(form, compute) && !mask.defined() && !tap && block_fits_kernels(input, flatten(weights), form) &&
         edit_fits_kernels(edit, input, form.heads);
}

at::Tensor tuned_block(const BlockCall& asked) {
  const at::Tensor& input = asked.input;
  const variable_list tensors = flatten(asked.weights);
  const SavedCall call = plan_call(asked, tensors);
  variable_list operands = {input.contiguous()};
  std::ranges::copy_if(tensors, std::back_inserter(operands), &at::Tensor::defined);
  if (at::GradMode::is_enabled() && std::ranges::any_of(operands, &at::Tensor::requires_grad)) {
    return TunedBlock::apply(at::TensorList(operands), &tensors, &call);
  }
  auto output = pooled_tensor(input.sizes());
  cpu::forward(call.block, call.plan, as_rows(operands.front()), as_rows(output), nullptr);
  return output;
}

bool supports_activate(const ActivateCall& call) {
  [[maybe_unused]] const auto& [input, activation, kernels] = call;
  return kernels == Kernels::tuned && is_cpu_fp32(input) && input.numel() > 0 && input.is_contiguous() &&
         needs_no_gradient(input);
}

at::Tensor tuned_activate(const ActivateCall& call) {
  at::Tensor output = pooled_tensor(call.input.sizes());
  const cpu::Matrix from = as_rows(call.input), to = as_rows(output);
  cpu::ThreadGroup::for_entries(output.numel()).split(from.rows, 1, [&](int64_t first, int64_t count) {
    cpu::kernels().activate(call.activation, from.row_range(first, count), to.row_range(first, count));
  });
  return output;
}

}  // namespace

BackEnd cpu_block_back_end() {
  return {.block_kernels = tuned_kernels,
          .block = {supports_block, tuned_block},
          .activate = {supports_activate, tuned_activate}};
}

}  // namespace abrupt::ops

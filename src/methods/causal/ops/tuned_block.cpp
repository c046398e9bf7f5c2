#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <cmath>

#include "methods/causal/ops/attention.hpp"
#include "methods/causal/ops/folded_block.hpp"
#include "ops/back_end.hpp"
#include "ops/cpu_tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops {
namespace {

/// Past this many variables for each entry of a head, the folded maps take more work than they save.
constexpr int64_t most_variables_per_entry = 8;
constexpr size_t folded_tensors = 12;

/// The weight and the bias of each part of `cpu::FoldedWeights` in turn. Autograd takes their gradients on.
variable_list fold(const FipBlockCall& call) {
  const auto& [attention, attention_norm, mlp_input, mlp_output, mlp_norm] = call.weights;
  const int64_t heads = attention.heads, width = call.input.size(2);
  const auto slopes_and_intercepts = [&](const Affine& map) {  // [head, 2 × key, head width]
    const at::Tensor weight = map.weight.t();
    return at::cat({call.directions.mm(weight), map.bias.addmm(call.offsets, weight)})
        .unflatten(1, {heads, -1})
        .transpose(0, 1);
  };
  at::Tensor keys = slopes_and_intercepts(attention.key);
  keys = keys / std::sqrt(keys.size(2));
  return {keys.bmm(attention.query.weight.reshape({heads, -1, width})),
          keys.bmm(attention.query.bias.reshape({heads, -1, 1})),
          slopes_and_intercepts(attention.value).bmm(attention.output.weight.t().reshape({heads, -1, width})),
          attention.output.bias,
          attention_norm.weight,
          attention_norm.bias,
          mlp_input.weight,
          mlp_input.bias,
          mlp_output.weight,
          mlp_output.bias,
          mlp_norm.weight,
          mlp_norm.bias};
}

/// Laid out like `tensors`: in those, or one after another in `memory`.
cpu::FoldedWeights folded_weights(at::TensorList tensors, float* memory = nullptr) {
  const auto place = [&](const at::Tensor& tensor) {
    return memory != nullptr ? std::exchange(memory, memory + tensor.numel()) : floats(tensor);
  };
  const auto part = [&](size_t index) {
    cpu::Matrix weight = as_rows(tensors[2 * index]);
    weight.data = place(tensors[2 * index]);
    return cpu::FoldedPart{weight, place(tensors[2 * index + 1])};
  };
  return {part(0), part(1), part(2), part(3), part(4), part(5)};
}

/// `operands` are the folded tensors, the input, the cells and the mask.
cpu::FoldedBlock folded_block(at::TensorList operands) {
  return {folded_weights(operands), as_rows(operands[folded_tensors + 1]),
          operands[folded_tensors + 2].const_data_ptr<bool>(), causal_norm_epsilon};
}

struct TunedFipBlock : torch::autograd::Function<TunedFipBlock> {
  static at::Tensor forward(AutogradContext* context, at::TensorList operands, bool saves) {
    const cpu::FoldedBlock block = folded_block(operands);
    const at::Tensor& input = operands[folded_tensors];
    at::Tensor output = pooled_tensor(input.sizes());
    variable_list kept = operands.vec();
    kept.push_back(saves ? pooled_tensor({cpu::folded_saved_size(block)}) : at::Tensor());
    cpu::folded_forward(block, as_rows(input), as_rows(output), floats(kept.back()));
    context->save_for_backward(std::move(kept));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const variable_list kept = context->get_saved_variables();
    const cpu::FoldedBlock block = folded_block(kept);
    const at::Tensor &input = kept[folded_tensors], input_gradient = pooled_tensor(input.sizes());
    std::vector<int64_t> sizes(folded_tensors);
    std::transform(kept.begin(), kept.begin() + folded_tensors, sizes.begin(), std::mem_fn(&at::Tensor::numel));
    const at::Tensor sums = input.new_zeros({cpu::folded_workers(block), c10::sum_integers(sizes)});
    std::vector<cpu::FoldedWeights> of_workers;
    for (const at::Tensor& row : sums.unbind()) of_workers.push_back(folded_weights(kept, floats(row)));
    cpu::folded_backward(block, as_rows(input), floats(kept.back()), as_rows(output_gradients.front().contiguous()),
                         as_rows(input_gradient), of_workers);

    variable_list gradients = sums.sum(0).split_with_sizes(sizes);
    for (size_t index = 0; index < folded_tensors; ++index) gradients[index] = gradients[index].view_as(kept[index]);
    gradients.insert(gradients.end(), {input_gradient, {}, {}, {}});
    return gradients;
  }
};

/// The model has checked the sizes. Only the definition has a derivative with respect to the cells.
bool supports_fip_block(const FipBlockCall& call) {
  const auto& [input, cells, directions, offsets, mask, weights, compute, tap] = call;
  const auto& [attention, attention_norm, mlp_input, mlp_output, mlp_norm] = weights;
  const auto& [query, key, value, output, heads] = attention;
  const auto is_plain = [](const Affine* part) { return is_cpu_fp32(part->weight) && is_cpu_fp32(part->bias); };
  return compute.kernels == Kernels::tuned && compute.precision != Precision::bf16 && !tap &&
         needs_no_gradient(cells) && std::ranges::all_of(std::array{input, cells, directions, offsets}, is_cpu_fp32) &&
         std::ranges::all_of(
             std::array{&query, &key, &value, &output, &attention_norm, &mlp_input, &mlp_output, &mlp_norm},
             is_plain) &&
         cells.size(1) <= most_variables_per_entry * query.weight.size(0) / heads;
}

at::Tensor tuned_fip_block(const FipBlockCall& call) {
  variable_list operands = fold(call);
  operands.insert(operands.end(), {call.input, call.cells, call.mask});
  for (at::Tensor& operand : operands) operand = operand.contiguous();
  return TunedFipBlock::apply(at::TensorList(operands), !std::ranges::all_of(operands, needs_no_gradient));
}

}  // namespace

at::Tensor fip_block(const FipBlockCall& call) {
  return supports_fip_block(call) ? tuned_fip_block(call) : plain_fip_block(call);
}

}  // namespace abrupt::ops

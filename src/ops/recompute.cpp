#include <torch/csrc/autograd/autograd.h>

#include "ops/block.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops {
namespace {

/// A `BlockCall` that owns its parts.
struct KeptBlock {
  at::Tensor input;
  BlockWeights weights;
  BlockForm form;
  Compute compute;
  at::Tensor mask;
  AttentionEdit edit;

  /// The input and the weights that the block has.
  std::vector<at::Tensor*> operands() {
    auto& [query, key, value, attention_output, attention_norm, mlp_input, mlp_output, mlp_norm, mlp_gate, query_norm,
           key_norm] = weights;
    std::vector<at::Tensor*> all = {&input};
    for (Affine* part : {&query, &key, &value, &attention_output, &attention_norm, &mlp_input, &mlp_output, &mlp_norm,
                         &mlp_gate, &query_norm, &key_norm}) {
      all.insert(all.end(), {&part->weight, &part->bias});
    }
    std::erase_if(all, [](const at::Tensor* tensor) { return !tensor->defined(); });
    return all;
  }

  at::Tensor output() const {
    return block({.input = input, .weights = weights, .form = form, .compute = compute, .mask = mask, .edit = edit});
  }
};

struct RecomputedBlock : torch::autograd::Function<RecomputedBlock> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*operands*/, const KeptBlock* call) {
    remember(context->saved_data, *call);
    return call->output();
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    auto call = recall<KeptBlock>(context->saved_data);
    variable_list wanted;
    size_t index = 0;
    for (at::Tensor* operand : call.operands()) {
      *operand = operand->detach();
      if (context->needs_input_grad(index++)) wanted.push_back(operand->requires_grad_());
    }
    const at::AutoGradMode gradients(true);
    const variable_list found = torch::autograd::grad({call.output()}, wanted, output_gradients);
    variable_list all(index + 1);  // the last is for the call
    for (size_t place = 0, next = 0; place < index; ++place) {
      if (context->needs_input_grad(place)) all[place] = found[next++];
    }
    return all;
  }
};

}  // namespace

at::Tensor recomputed_block(const BlockCall& call) {
  KeptBlock kept = {call.input, call.weights, call.form, call.compute, call.mask, call.edit};
  kept.compute.recompute = false;
  variable_list operands;
  for (at::Tensor* operand : kept.operands()) operands.push_back(std::exchange(*operand, operand->detach()));
  return RecomputedBlock::apply(at::TensorList(operands), &kept);
}

}  // namespace abrupt::ops

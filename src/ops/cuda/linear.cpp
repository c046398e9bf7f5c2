#include "ops/cuda/linear.hpp"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include "core/device.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops::cuda {
namespace {

/// A GPU with bf16 hardware can write the fp32 sums of a bf16 product without rounding them.
at::Tensor product_as(at::ScalarType type, const at::Tensor& left, const at::Tensor& right) {
  const bool widens = left.scalar_type() == at::kBFloat16 && type == at::kFloat;
  return widens && left.is_cuda() && has_bf16(left.device()) ? at::mm(left, right, type) : at::mm(left, right).to(type);
}

struct ApplyJoined : torch::autograd::Function<ApplyJoined> {
  struct Call {
    std::vector<int64_t> part_outputs;
    at::ScalarType input_type, weight_type;
    bool has_bias;
  };

  /// `parameters` are the parts' weights, and then their biases.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& rows, at::TensorList parameters,
                            const JoinedLinear* map, at::ScalarType output_type) {
    const auto& [weight, bias] = map->joined;
    const at::Tensor operand = rows.to(weight.scalar_type());
    Call call = {{}, rows.scalar_type(), parameters.front().scalar_type(), bias.defined()};
    for (const Affine& part : map->parts) call.part_outputs.push_back(part.weight.size(0));
    remember(context->saved_data, call);
    context->save_for_backward({operand, weight});
    if (bias.defined()) return at::addmm(bias, operand, weight.t()).to(output_type);
    return product_as(output_type, operand, weight.t());
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const auto call = recall<Call>(context->saved_data);
    const variable_list saved = context->get_saved_variables();
    const at::Tensor &operand = saved[0], &weight = saved[1];
    const at::Tensor gradient = output_gradients.front().to(weight.scalar_type());

    variable_list all = {context->needs_input_grad(0) ? product_as(call.input_type, gradient, weight) : at::Tensor()};
    const size_t count = call.part_outputs.size();
    const auto add_for_parts = [&](const auto& joined_gradient) {
      bool is_needed = false;
      for (size_t part = 0; part < count; ++part) is_needed |= context->needs_input_grad(all.size() + part);
      const variable_list parts = is_needed ? joined_gradient().split(call.part_outputs) : variable_list(count);
      all.insert(all.end(), parts.begin(), parts.end());
    };
    add_for_parts([&] { return product_as(call.weight_type, gradient.t(), operand); });
    if (call.has_bias) add_for_parts([&] { return gradient.sum(0, false, call.weight_type); });
    all.resize(all.size() + 2);  // for `map` and `output_type`
    return all;
  }
};

}  // namespace

at::Tensor JoinedLinear::operator()(const at::Tensor& input, std::optional<at::ScalarType> output_type) const {
  variable_list parameters;
  for (const auto member : {&Affine::weight, &Affine::bias}) {
    for (const Affine& part : parts) {
      if ((part.*member).defined()) parameters.push_back(part.*member);
    }
  }
  return ApplyJoined::apply(input.flatten(0, -2), at::TensorList(parameters), this,
                            output_type.value_or(joined.weight.scalar_type()))
      .unflatten(0, input.sizes().slice(0, input.dim() - 1));
}

void join(const std::vector<JoinedLinear*>& maps, at::ScalarType type) {
  const at::NoGradGuard no_gradients;
  variable_list targets, sources;
  const auto joined = [&](const std::vector<Affine>& parts, at::Tensor Affine::* member) {
    const at::Tensor& first = parts.front().*member;
    if (!first.defined()) return first;
    if (parts.size() == 1 && first.scalar_type() == type) return first.detach();
    std::vector<int64_t> outputs, shape = first.sizes().vec();
    for (const Affine& part : parts) outputs.push_back(sources.emplace_back(part.*member).size(0));
    shape.front() = c10::sum_integers(outputs);
    const at::Tensor whole = first.new_empty(shape, type);
    std::ranges::copy(whole.split(outputs), std::back_inserter(targets));
    return whole;
  };
  for (JoinedLinear* map : maps) map->joined = {joined(map->parts, &Affine::weight), joined(map->parts, &Affine::bias)};
  if (!targets.empty()) at::_foreach_copy_(targets, sources);
}

}  // namespace abrupt::ops::cuda

#include <ATen/TensorOperators.h>

#include "ops/cpu_tensors.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops::cuda {
namespace {

at::Tensor plain_add_and_activate(const at::Tensor& input, const at::Tensor& bias, Activation activation, bool gated) {
  const at::Tensor sum = bias.defined() ? input + bias : input;
  if (!gated) return activate(sum, activation).type_as(input);
  const auto halves = sum.chunk(2, -1);
  return (activate(halves[0], activation) * halves[1]).type_as(input);
}

struct AddAndActivate : torch::autograd::Function<AddAndActivate> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const std::optional<at::Tensor>& any_bias, Activation activation, bool gated) {
    const at::Tensor bias = any_bias.value_or(at::Tensor());
    context->save_for_backward({input, bias});
    remember(context->saved_data, std::pair(activation, gated));
    std::vector<int64_t> shape = input.sizes().vec();
    if (gated) shape.back() /= 2;
    at::Tensor output = input.new_empty(shape);
    activation_forward({rows_of(output, input.scalar_type()), activation, gated, address(input), floats(bias)},
                       address(output));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const variable_list saved = context->get_saved_variables();
    const at::Tensor &input = saved[0], &bias = saved[1], gradient = packed(output_gradients.front());
    const auto [activation, gated] = recall<std::pair<Activation, bool>>(context->saved_data);
    const Rows rows = rows_of(gradient, input.scalar_type());
    const at::Tensor input_gradient = input.new_empty(input.sizes());
    const at::Tensor sums = input.new_empty({rows.groups(), input.size(-1)}, at::kFloat);
    activation_backward({rows, activation, gated, address(input), floats(bias)}, address(gradient),
                        address(input_gradient), floats(sums));
    return {input_gradient, bias.defined() ? sums.sum(0) : at::Tensor(), {}, {}};
  }
};

}  // namespace

at::Tensor add_and_activate(const at::Tensor& input, const at::Tensor& bias, Activation activation, bool gated,
                            Kernels kernels) {
  if constexpr (built) {
    if (kernels == Kernels::fused && has_packs(input) && (!gated || input.size(-1) % (2 * pack_size) == 0) &&
        suits(bias, input)) {
      return AddAndActivate::apply(packed(input), if_any(bias), activation, gated);
    }
  }
  return plain_add_and_activate(input, bias, activation, gated);
}

}  // namespace abrupt::ops::cuda

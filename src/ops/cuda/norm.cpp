#include <ATen/TensorOperators.h>

#include "ops/cpu_tensors.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops::cuda {
namespace {

Joined plain_add_and_normalize(at::Tensor sum, const Branch& branch, const Affine& norm, const BlockForm& form,
                               std::optional<at::ScalarType> operand_type) {
  if (branch.product.defined()) sum = sum + branch.product;
  if (branch.bias.defined()) sum = sum + branch.bias;
  const at::Tensor normalized = normalize(sum, norm, form);
  return {form.norm_place == NormPlace::pre ? sum : normalized,
          operand_type ? normalized.to(*operand_type) : at::Tensor()};
}

struct Call {
  BlockForm form;
  at::ScalarType product_type;
  bool has_operand, has_branch, has_branch_bias, has_bias;
};

struct AddAndNormalize : torch::autograd::Function<AddAndNormalize> {
  using Optional = std::optional<at::Tensor>;

  static variable_list forward(AutogradContext* context, const at::Tensor& stream, const Optional& branch,
                               const Optional& branch_bias, const at::Tensor& weight, const Optional& bias,
                               const Call& call) {
    const bool pre_norm = call.form.norm_place == NormPlace::pre;
    const Rows rows = rows_of(stream, call.product_type);
    const at::Tensor none, sum = stream.new_empty(stream.sizes()), moments = stream.new_empty({rows.count, 2});
    const at::Tensor normalized = pre_norm ? none : stream.new_empty(stream.sizes());
    const at::Tensor operand = call.has_operand ? stream.new_empty(stream.sizes(), call.product_type) : none;
    norm_forward(rows, call.form,
                 {floats(stream), address(branch.value_or(none)), floats(branch_bias.value_or(none)), floats(weight),
                  floats(bias.value_or(none)), floats(sum), floats(moments), floats(normalized), address(operand)});

    context->save_for_backward({sum, moments, weight});
    context->set_materialize_grads(false);
    remember(context->saved_data, call);
    variable_list outputs = {pre_norm ? sum : normalized};
    if (call.has_operand) outputs.push_back(operand);
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const variable_list saved = context->get_saved_variables();
    const at::Tensor &sum = saved[0], &moments = saved[1], &weight = saved[2], none;
    const auto call = recall<Call>(context->saved_data);
    const bool pre_norm = call.form.norm_place == NormPlace::pre;
    const Rows rows = rows_of(sum, call.product_type);

    const at::Tensor of_stream = packed(output_gradients.front());
    const at::Tensor of_operand = call.has_operand ? packed(output_gradients.back()) : none;
    const at::Tensor of_residual = sum.new_empty(sum.sizes()), sums = sum.new_empty({rows.groups(), 3, rows.width});
    const at::Tensor of_branch = call.has_branch ? sum.new_empty(sum.sizes(), call.product_type) : none;
    norm_backward(
        rows, call.form,
        {floats(pre_norm ? of_stream : none), floats(pre_norm ? none : of_stream), address(of_operand), floats(sum),
         floats(moments), floats(weight), floats(of_residual), address(of_branch), floats(sums)});
    const variable_list vectors = sums.sum(0).unbind();
    return {
        of_residual, of_branch, call.has_branch_bias ? vectors[0] : none, vectors[1], call.has_bias ? vectors[2] : none,
        none};
  }
};

}  // namespace

Joined add_and_normalize(const at::Tensor& stream, const Branch& branch, const Affine& norm, const BlockForm& form,
                         std::optional<at::ScalarType> operand_type, Kernels kernels) {
  if constexpr (built) {
    const at::Tensor& product = branch.product.defined() ? branch.product : stream;
    const at::ScalarType type = operand_type.value_or(product.scalar_type());
    const bool product_fits = !branch.product.defined() || (has_packs(product) && product.scalar_type() == type &&
                                                            product.sizes() == stream.sizes());
    const at::Tensor bias = form.norm == NormKind::layer_norm ? norm.bias : at::Tensor();
    if (kernels == Kernels::fused && is_gpu_fp32(stream) && has_packs(stream) && stream.size(-1) <= widest_norm &&
        product_fits && suits(branch.bias, stream) && norm.weight.defined() && suits(norm.weight, stream) &&
        suits(bias, stream)) {
      const Call call = {form,          type, operand_type.has_value(), branch.product.defined(), branch.bias.defined(),
                         bias.defined()};
      const variable_list outputs = AddAndNormalize::apply(packed(stream), if_any(branch.product), if_any(branch.bias),
                                                           packed(norm.weight), if_any(bias), call);
      return {outputs.front(), operand_type ? outputs.back() : at::Tensor()};
    }
  }
  return plain_add_and_normalize(stream, branch, norm, form, operand_type);
}

}  // namespace abrupt::ops::cuda

#include <ATen/ops/cat.h>

#include "ops/cpu_tensors.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/custom_backward.hpp"

namespace abrupt::ops::cuda {
namespace {

struct RotateFirst : torch::autograd::Function<RotateFirst> {
  static at::Tensor rotated(const at::Tensor& heads, const at::Tensor& turns, const Rotation& rotation) {
    at::Tensor output = heads.new_empty(heads.sizes());
    rotate_heads(rotation, floats(turns), address(heads), address(output));
    return output;
  }

  static at::Tensor forward(AutogradContext* context, const at::Tensor& heads, const at::Tensor& turns,
                            const Rotation& rotation) {
    context->save_for_backward({turns});
    remember(context->saved_data, rotation);
    return rotated(heads, turns, rotation);
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    auto rotation = recall<Rotation>(context->saved_data);
    rotation.backwards = true;
    return {rotated(packed(output_gradients.front()), context->get_saved_variables().front(), rotation), {}, {}};
  }
};

}  // namespace

at::Tensor rotate_first(const at::Tensor& heads, int64_t turned_heads, const at::Tensor& turns, Kernels kernels) {
  if constexpr (built) {
    if (kernels == Kernels::fused && has_packs(heads) && has_packs(turns)) {
      const Rotation rotation = {.rows = rows_of(heads, heads.scalar_type()),
                                 .positions = static_cast<int>(heads.size(1)),
                                 .heads = static_cast<int>(heads.size(2)),
                                 .turned_heads = static_cast<int>(turned_heads),
                                 .pairs = static_cast<int>(turns.size(-1)),
                                 .backwards = false};
      return RotateFirst::apply(packed(heads), packed(turns), rotation);
    }
  }
  const auto parts = heads.split_with_sizes({turned_heads, heads.size(2) - turned_heads}, 2);
  return at::cat({rotate(parts[0], turns).type_as(heads), parts[1]}, 2);
}

}  // namespace abrupt::ops::cuda

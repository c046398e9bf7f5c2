#include "ops/back_end.hpp"

#include <c10/core/DeviceGuard.h>

#include <map>
#include <vector>

#include "ops/cpu_tensors.hpp"
#include "ops/cuda/block.hpp"
#include "ops/cuda/linear.hpp"
#include "ops/cuda/tensors.hpp"
#include "ops/readout.hpp"

namespace abrupt::ops {
namespace {

/// Our own CUDA kernels join `tuned` only once they have passed their tests on a GPU. Until then a GPU's `tuned` code
/// is the same block and readout, with LibTorch's operations between the products.
bool takes_gpu_code(const Compute& compute) {
  return compute.kernels == Kernels::fused || (compute.kernels == Kernels::tuned && !compute.device.is_cpu());
}

std::optional<std::string> fused_kernels(const BlockForm& form, const Compute& compute) {
  [[maybe_unused]] const auto& [heads, norm, norm_place, norm_epsilon, activation, causal, key_heads, gated_mlp,
                                position_encoding, rotary_base, rotary_fraction, rotary_scaling, head_width,
                                query_key_norm, parallel_branches, attention_window] = form;
  if (norm_place == NormPlace::branch_output || head_width || query_key_norm != QueryKeyNorm::none ||
      parallel_branches || attention_window) {
    return std::nullopt;
  }
  if (!takes_gpu_code(compute)) return std::nullopt;
  return compute.kernels == Kernels::fused ? "fused" : "libtorch";
}

bool supports_fused_block(const BlockCall& call) {
  const auto& [input, weights, form, compute, mask, tap, taps_norms, taps_heads, edit] = call;
  [[maybe_unused]] const auto& [query, key, value, attention_output, attention_norm, mlp_input, mlp_output, mlp_norm,
                                mlp_gate, query_norm, key_norm] = weights;
  return fused_kernels(form, compute) && !mask.defined() && !tap && edit.empty() && weights.has_mlp();
}

at::Tensor fused_block(const BlockCall& call) { return cuda::block(call.input, call.weights, call.form, call.compute); }

bool supports_gpu_read_out(const ReadOutCall& call) {
  const auto& [states, weights, compute] = call;
  return takes_gpu_code(compute) && compute.precision == Precision::bf16 && states.scalar_type() == at::kFloat &&
         weights.weight.size(0) >= many_classes;
}

at::Tensor gpu_read_out(const ReadOutCall& call) {
  cuda::JoinedLinear readout = {{{call.weights.weight, {}}}};
  cuda::join({&readout}, at::kBFloat16);
  const at::Tensor logits = readout(call.states, at::kFloat);
  return call.weights.bias.defined() ? logits.add(call.weights.bias) : logits;
}

bool supports_gpu_cross_entropy(const CrossEntropyCall& call) {
  const auto& [logits, targets, kernels] = call;
  return kernels == Kernels::fused && logits.size(-1) >= many_classes;
}

at::Tensor gpu_cross_entropy(const CrossEntropyCall& call) { return cuda::cross_entropy(call.logits, call.targets); }

bool supports_gpu_unit_rms(const MatricesCall& call) {
  constexpr int64_t longest = 1 << 17;  // the kernel gives a row to one multiprocessor
  const auto& [values, kernels] = call;
  return kernels == Kernels::fused && cuda::is_gpu_fp32(values) && values.numel() > 0 && values.size(-1) <= longest &&
         needs_no_gradient(values);
}

at::Tensor gpu_unit_rms(const MatricesCall& call) {
  at::Tensor output = call.values.new_empty(call.values.sizes());
  if constexpr (cuda::built) {
    const c10::DeviceGuard on_device(output.device());
    const cuda::Rows rows = cuda::rows_of(output, at::kFloat);
    cuda::to_unit_rms(rows.count, rows.width, floats(call.values.contiguous()), floats(output));
  }
  return output;
}

bool supports_gpu_adam(const AdamCall& call) {
  const auto& [parameters, step, kernels] = call;
  [[maybe_unused]] const auto& [learning_rate, beta1, beta2, epsilon, count] = step;
  return kernels == Kernels::fused && cuda::is_gpu_fp32(parameters.front().weight) && is_dense_fp32(parameters.front());
}

void gpu_adam(const AdamCall& call) {
  std::map<c10::DeviceIndex, std::vector<AdamArrays>> by_device;
  for (const AdamTensors& tensors : call.parameters) {
    by_device[tensors.weight.device().index()].push_back(arrays_to_update(tensors));
  }
  if constexpr (cuda::built) {
    for (const auto& [index, arrays] : by_device) {
      const c10::DeviceGuard on_device(c10::Device(call.parameters.front().weight.device().type(), index));
      cuda::adam(arrays, rates_of(call.step));
    }
  }
}

}  // namespace

BackEnd gpu_back_end() {
  return {.block_kernels = fused_kernels,
          .block = {supports_fused_block, fused_block},
          .read_out = {supports_gpu_read_out, gpu_read_out},
          .cross_entropy = {supports_gpu_cross_entropy, gpu_cross_entropy},
          .rows_to_unit_rms = {supports_gpu_unit_rms, gpu_unit_rms},
          .adam = {supports_gpu_adam, gpu_adam}};
}

}  // namespace abrupt::ops

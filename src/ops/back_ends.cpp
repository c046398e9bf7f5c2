#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <map>
#include <vector>

#include "ops/back_end.hpp"
#include "ops/readout.hpp"
#include "ops/whitening.hpp"

namespace abrupt::ops {

/// In the order in which they are asked. Each is `BackEnd NAME_back_end()`, in a file of its own.
std::vector<BackEnd> list_back_ends() {
  std::vector<BackEnd> all;
#define ABRUPT_ADD(name)            \
  extern BackEnd name##_back_end(); \
  all.push_back(name##_back_end())
  ABRUPT_ADD(gpu);
  ABRUPT_ADD(cpu_block);
  ABRUPT_ADD(cpu_embedding);
  ABRUPT_ADD(cpu_readout);
  ABRUPT_ADD(cpu_update);
  ABRUPT_ADD(reference);  // which supports everything
#undef ABRUPT_ADD
  return all;
}

namespace {

const std::vector<BackEnd>& back_ends() {
  static const std::vector<BackEnd> all = list_back_ends();
  return all;
}

template <class Call, class Result>
const Implementation<Call, Result>& choose(Implementation<Call, Result> BackEnd::* operation, const Call& call) {
  const auto supports = [&](const BackEnd& back_end) { return (back_end.*operation).supports(call); };
  return *std::ranges::find_if(back_ends(), supports).*operation;
}

template <class Call>
at::Tensor dispatch(Implementation<Call> BackEnd::* operation, const Call& call) {
  return choose(operation, call).run(call);
}

}  // namespace

bool needs_no_gradient(const at::Tensor& values) { return !values.requires_grad() || !at::GradMode::is_enabled(); }

std::string block_kernels(const BlockForm& form, const Compute& compute) {
  for (const BackEnd& back_end : back_ends()) {
    if (back_end.block_kernels == nullptr) continue;
    if (const std::optional<std::string> name = back_end.block_kernels(form, compute)) return *name;
  }
  return "reference";
}

at::Tensor block(const BlockCall& call) {
  if (call.compute.recompute && at::GradMode::is_enabled() && !call.tap) return recomputed_block(call);
  return dispatch(&BackEnd::block, call);
}

at::Tensor activate(const at::Tensor& input, Activation activation, Kernels kernels) {
  return dispatch(&BackEnd::activate, {input, activation, kernels});
}

at::Tensor embed(const EmbedCall& call) { return dispatch(&BackEnd::embed, call); }

at::Tensor read_out(const at::Tensor& states, const Affine& weights, const Compute& compute) {
  // A real-valued answer rounded to bf16 would keep under three digits.
  const Precision precision = weights.weight.size(0) == 1 ? Precision::fp32 : compute.precision;
  return dispatch(&BackEnd::read_out, {states, weights, {compute.device, precision, compute.kernels}});
}

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets, Kernels kernels) {
  return dispatch(&BackEnd::cross_entropy, {logits, targets, kernels});
}

at::Tensor rows_to_unit_rms(const at::Tensor& values, Kernels kernels) {
  return dispatch(&BackEnd::rows_to_unit_rms, {values, kernels});
}

at::Tensor matrices_to_unit_rms(const at::Tensor& matrices, Kernels kernels) {
  return rows_to_unit_rms(matrices.flatten(-2), kernels).view(matrices.sizes());
}

at::Tensor whiten(const at::Tensor& matrices, const Whitening& options, Kernels kernels) {
  return dispatch(&BackEnd::whiten, {matrices, options, kernels});
}

at::Tensor balance(const at::Tensor& matrices, int64_t iterations, Kernels kernels) {
  return dispatch(&BackEnd::balance, {matrices, iterations, kernels});
}

at::Tensor transposed(const at::Tensor& matrices, Kernels kernels) {
  return dispatch(&BackEnd::transposed, {matrices, kernels});
}

void adam_update(std::span<const AdamTensors> parameters, const AdamStep& step, Kernels kernels) {
  std::map<const Implementation<AdamCall, void>*, std::vector<AdamTensors>> taken;
  for (const AdamTensors& tensors : parameters) {
    taken[&choose(&BackEnd::adam, {{&tensors, 1}, step, kernels})].push_back(tensors);
  }
  for (const auto& [implementation, some] : taken) implementation->run({some, step, kernels});
}

}  // namespace abrupt::ops

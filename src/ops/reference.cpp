#include <ATen/TensorOperators.h>

#include "ops/back_end.hpp"
#include "ops/whitening.hpp"

namespace abrupt::ops {
namespace {

constexpr auto always = [](const auto&) { return true; };

at::Tensor plain_cross_entropy(const CrossEntropyCall& call) {
  return -call.logits.log_softmax(-1).gather(-1, call.targets.unsqueeze(-1)).squeeze(-1);
}

void plain_adam(const AdamCall& call) { plain_adam_update(call.parameters, call.step); }

}  // namespace

/// The definitions, in plain LibTorch.
BackEnd reference_back_end() {
  const auto read_out = [](const ReadOutCall& call) {
    return linear(call.states, call.weights, call.compute.precision);
  };
  const auto unit_rms = [](const MatricesCall& call) { return plain_rows_to_unit_rms(call.values); };
  const auto whitened = [](const WhitenCall& call) { return plain_whiten(call.matrices, call.options, call.kernels); };
  const auto turned = [](const MatricesCall& call) { return call.values.mT().contiguous(); };
  const auto balanced = [](const BalanceCall& call) {
    return plain_balance(call.matrices, call.iterations, call.kernels);
  };
  return {.block = {always, plain_block},
          .activate = {always, [](const ActivateCall& call) { return activate(call.input, call.activation); }},
          .embed = {always, plain_embed},
          .read_out = {always, read_out},
          .cross_entropy = {always, plain_cross_entropy},
          .rows_to_unit_rms = {always, unit_rms},
          .transposed = {always, turned},
          .balance = {always, balanced},
          .whiten = {always, whitened},
          .adam = {always, plain_adam}};
}

}  // namespace abrupt::ops

#include "model/decoding.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "abrupt/core/error.hpp"
#include "abrupt/model/inference.hpp"
#include "model/slices.hpp"

namespace abrupt {
namespace {

at::Tensor likeliest(const Model& model, const at::Tensor& tokens, const Hooks& hooks) {
  std::vector<at::Tensor> parts;
  for (const Inputs& slice : slices(model, tokens)) parts.push_back(predict(model, slice, hooks).argmax(-1));
  return at::cat(parts);
}

}  // namespace

// Jacobi iteration: feed the predictions back in, all at once, until they are what was fed. Each pass settles at least
// one more token, and mostly many, and a sequence that has settled is not run again.
at::Tensor decode(const Model& model, const at::Tensor& draft, int64_t prompt_length, const Hooks& hooks,
                  const at::Tensor& first_pass) {
  if (!model.architecture().is_causal() || model.dimensions().outputs > model.dimensions().vocabulary ||
      model.dimensions().outputs == 1) {
    throw InputError("decoding needs a causal model whose outputs are tokens");
  }
  const at::Tensor tokens = draft.to(at::kCPU).clone(), next = first_pass.to(at::kCPU).clone();
  for (int64_t open = prompt_length; open < tokens.size(1); ++open) {  // the tokens before `open` are final
    const at::Tensor fed = tokens.slice(1, open), predicted = next.slice(1, open - 1, -1);
    const at::Tensor unsettled = (fed != predicted).any(1).nonzero().squeeze(1);
    if (unsettled.numel() == 0) break;
    fed.copy_(predicted);
    const at::Tensor again = likeliest(model, tokens.index_select(0, unsettled), hooks).cpu();
    next.slice(1, open).index_copy_(0, unsettled, again.slice(1, open));
  }
  return next.to(model.compute().device);
}

at::Tensor generate(const Model& model, const at::Tensor& prompts, int64_t count, const Hooks& hooks) {
  const int64_t positions = longest_sequence(model);
  if (prompts.dim() != 2 || prompts.numel() == 0 || count < 1 || count > positions + 1 - prompts.size(1)) {
    throw InputError("cannot generate ", count, " tokens from prompts of shape ", prompts.sizes(),
                     ": they must be [batch, position], and all tokens but the last must fit the model's ", positions,
                     " positions");
  }
  const at::Tensor draft = at::constant_pad_nd(prompts, {0, count - 1});
  return decode(model, draft, prompts.size(1), hooks, likeliest(model, draft, hooks)).slice(1, -count).contiguous();
}

}  // namespace abrupt

#include "train/passes.hpp"
#include "tasks/batches.hpp"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>

namespace abrupt {
namespace {

struct CallingHook : torch::autograd::PostAccumulateGradHook {
  explicit CallingHook(const std::function<void()>& called) : call(called) {}
  void operator()(const at::Tensor& /*parameter*/) override { call(); }
  const std::function<void()>& call;
};

}  // namespace

std::vector<Pass> passes_over(const Batch& batch, int64_t pass_size, int64_t rank, int64_t ranks) {
  const int64_t size = batch.targets.size(0), begin = size * rank / ranks, end = size * (rank + 1) / ranks;
  if (ranks == 1 && size <= pass_size) return {{batch, 1}};
  if (begin == end) return {{sequences(batch, 0, 1), 0}};
  const double whole = weight_of(batch);
  std::vector<Pass> passes;
  for (int64_t first = begin; first < end; first += pass_size) {
    const Batch part = sequences(batch, first, std::min(first + pass_size, end));
    passes.push_back({part, whole > 0 ? weight_of(part) / whole : 0, first});
  }
  return passes;
}

GradientWatch::GradientWatch(std::span<const at::Tensor> parameters, std::function<void()> on_gradient)
    : parameters_(parameters), on_gradient_(std::move(on_gradient)) {
  for (const at::Tensor& parameter : parameters_) {
    parameter.mutable_grad().reset();  // one that a callback left would pass for this step's
    torch::autograd::impl::set_post_acc_grad_hooks(parameter, std::make_unique<CallingHook>(on_gradient_));
  }
}

GradientWatch::~GradientWatch() {
  for (const at::Tensor& parameter : parameters_) torch::autograd::impl::set_post_acc_grad_hooks(parameter, nullptr);
}

}  // namespace abrupt

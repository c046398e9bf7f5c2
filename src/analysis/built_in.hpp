#pragma once

#include <ATen/ops/tensor.h>

#include <map>
#include <string>

#include "abrupt/run/subject.hpp"

namespace abrupt::analysis {

/// The registry's analyses, and the built-in ones under the names that it leaves free.
std::map<std::string, Analysis> known(const Registry& registry);

// What the built-in analyses share.

std::shared_ptr<const Task> task_of(const Subject& subject);

/// The steps whose weights are whole.
std::vector<int64_t> whole_checkpoints(const Run& run);

/// Why an analysis of hidden states does not fit a model that shows none.
std::string lacks_states(const Subject& subject);

/// A copy that computes in fp32, for differences that bf16 would drown.
inline Model in_fp32(const Model& model) {
  return model.clone({model.compute().device, Precision::fp32, model.compute().kernels});
}

/// Roughly the floating-point operations of the model's products on a batch.
double forward_operations(const Model& model, const Batch& batch);

/// The `operations` of an analysis that takes that many passes over the subject's data.
std::function<double(const Subject&)> forward_passes(double count);

/// The measure that calls `function` with the model and these arguments.
template <class Function, class... Arguments>
Measure with(Function function, const Arguments&... arguments) {
  return [=](const Model& model) { return function(model, arguments...); };
}

/// 0 … count − 1 in random order.
inline at::Tensor shuffled(int64_t count, Random& random) { return at::tensor(random.permutation(count)); }

}  // namespace abrupt::analysis

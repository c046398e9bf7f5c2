#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include "abrupt/core/error.hpp"
#include "ops/cpu/buffer.hpp"

// Between tensors and the tuned CPU code, which knows only pointers.

namespace abrupt::ops {

inline bool is_cpu_fp32(const at::Tensor& tensor) { return tensor.is_cpu() && tensor.scalar_type() == at::kFloat; }

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }

/// A contiguous tensor as the rows of its last dimension.
inline cpu::Matrix as_rows(const at::Tensor& tensor) {
  const int64_t columns = tensor.size(-1);
  return {floats(tensor), tensor.numel() / columns, columns, columns};
}

/// An uninitialised fp32 tensor whose memory goes back to the pool.
inline at::Tensor pooled_tensor(at::IntArrayRef sizes) {
  return at::from_blob(cpu::allocate(c10::multiply_integers(sizes)).release(), sizes, cpu::ReturnToPool{}, at::kFloat);
}

/// Keeps a plain value from a forward pass for its backward pass, in autograd's `saved_data`.
template <class Value>
struct Remembered : torch::CustomClassHolder {
  explicit Remembered(const Value& kept) : value(kept) {}
  Value value;
};

template <class Value>
void remember(auto& saved_data, const Value& value) {
  saved_data["call"] = c10::IValue::make_capsule(c10::make_intrusive<Remembered<Value>>(value));
}

template <class Value>
Value recall(auto& saved_data) {
  return static_cast<const Remembered<Value>&>(*saved_data["call"].toCapsule()).value;
}

/// For the start of a hand-written backward pass, which autograd cannot see into.
inline void refuse_second_derivative() {
  if (at::GradMode::is_enabled()) throw Error(R"(tuned kernels have no second derivative; set kernels to "reference")");
}

}  // namespace abrupt::ops

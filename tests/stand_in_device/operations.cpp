#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <atomic>
#include <cstdlib>
#include <fstream>

#include "device.hpp"

namespace abrupt::test::stand_in {
namespace {

struct Counts {
  std::atomic<int64_t> launches = 0, synchronizations = 0;
} counts;

void write_counts() {
  if (const char* path = std::getenv("ABRUPT_STAND_IN_COUNTS"))
    std::ofstream(path) << counts.launches << ' ' << counts.synchronizations << '\n';
}

// The command ends with quick_exit, and other programs with exit.
[[maybe_unused]] const bool counts_are_written =
    std::at_quick_exit(write_counts) == 0 && std::atexit(write_counts) == 0;

/// The copies that take an operation's tensors to the CPU and back are not counted.
thread_local bool is_inside_launch = false;

/// The same memory, as a tensor of the CPU's.
at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(flipped(tensor.const_data_ptr()), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the signatures are LibTorch's.

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> scalar_type, std::optional<at::Layout> /*layout*/,
                 std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/,
                 std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, allocator(), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(scalar_type), format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> scalar_type,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                         std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(sizes, strides, allocator(),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(scalar_type));
}

/// For an output, whose values are lost.
const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef sizes, std::optional<at::MemoryFormat> format) {
  if (tensor.sizes() == sizes) return tensor;
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(
      empty(sizes, tensor.scalar_type(), {}, {}, {}, format).storage());
  tensor.unsafeGetTensorImpl()->set_storage_offset(0);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return tensor;
}

// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (!is_inside_launch) {
    ++counts.launches;
    if (to.is_cpu() || (from.is_cpu() && !non_blocking)) ++counts.synchronizations;
  }
  if (to.numel() > 0) on_host(to).copy_(on_host(from));
  return to;
}

at::Tensor resize_and_copy(const at::Tensor& from, const at::Tensor& to) {
  return copy(from, resize(to, from.sizes(), {}), false);
}

/// As on a GPU, only a single number may be on the CPU, or the indices of `index`.
void refuse_host_tensor(const c10::OperatorHandle& operation, const c10::Argument& argument, const c10::IValue& value) {
  if (value.isList() && argument.name() != "indices") {
    for (const c10::IValue& element : value.toListRef()) refuse_host_tensor(operation, argument, element);
  }
  const bool is_on_host =
      value.isTensor() && value.toTensor().defined() && value.toTensor().is_cpu() && value.toTensor().dim() > 0;
  TORCH_CHECK(!is_on_host && !(value.isGenerator() && value.toGenerator().device().is_cpu()), operation.schema().name(),
              " got its ", argument.name(), " on the CPU, and other tensors on the stand-in device");
}

void launch(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  const std::vector<c10::Argument>& arguments = operation.schema().arguments();
  for (size_t index = 0; index < arguments.size(); ++index) {
    c10::IValue& value = torch::jit::peek(*stack, index, arguments.size());
    refuse_host_tensor(operation, arguments[index], value);
    if (value.isGenerator()) value = cpu_generator_of(value.toGenerator());
  }
  ++counts.launches;
  if (operation.hasTag(at::Tag::data_dependent_output) || operation.hasTag(at::Tag::dynamic_output_shape))
    ++counts.synchronizations;
  const auto leave = c10::make_scope_exit([was = std::exchange(is_inside_launch, true)] { is_inside_launch = was; });
  at::native::cpu_fallback(operation, stack, /*error_on_views=*/true);
}

}  // namespace

void register_operations() {
  using torch::Library;
  const auto boxed_launch = [] { return torch::CppFunction::makeFromBoxedFunction<launch>(); };
  // Never destroyed, which would take the registrations back while tensors may still live.
  static auto* const any = new Library(Library::IMPL, "_", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  static auto* const aten = new Library(Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  any->fallback(boxed_launch());
  aten->impl("empty.memory_format", empty);
  aten->impl("empty_strided", empty_strided);
  aten->impl("resize_", resize);
  aten->impl("_copy_from", copy);
  aten->impl("_copy_from_and_resize", resize_and_copy);
  aten->impl("as_strided", at::native::as_strided_tensorimpl);
  aten->impl("view", at::native::view);
  aten->impl("_reshape_alias", at::native::_reshape_alias);
  aten->impl("unfold", at::native::unfold);
  // A GPU has kernels for these, where other devices get a composition of many operations.
  aten->impl("native_layer_norm", boxed_launch());
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (name.name.starts_with("aten::_foreach_")) aten->impl(c10::toString(name).c_str(), boxed_launch());
  }
}

}  // namespace abrupt::test::stand_in

#include "abrupt/cli.hpp"
#include "bindings.hpp"
#include "core/fp32_scope.hpp"

namespace abrupt::python {
namespace {

/// A message may hold a path that is not UTF-8.
py::object decoded(const char* message) {
  return py::reinterpret_steal<py::object>(PyUnicode_DecodeFSDefault(message));
}

py::object from_errors(const char* name) { return py::module_::import("abrupt._errors").attr(name); }

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    py::set_error(from_errors("InputError"), decoded(error.what()));
  } catch (const Error& error) {
    py::set_error(from_errors("Error"), decoded(error.what()));
  } catch (const c10::Error& error) {
    py::set_error(from_errors("Error"), decoded(error.what_without_backtrace()));
  }
}

int run_command(const std::vector<std::string>& arguments, const Path& shipped_configs) {
  std::vector<const char*> words = {"abrupt"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  const Fp32Scope exact_products;
  return cli(static_cast<int>(words.size()), words.data(), registry(), shipped_configs);
}

}  // namespace

void warn(const std::string& message) {
  const py::gil_scoped_acquire gil;
  from_errors("warn")(decoded(message.c_str()));
}

/// Each is `void bind_NAME(py::module_&)`, in NAME.cpp.
void bind_files(py::module_& module) {
#define ABRUPT_BIND(name)                \
  extern void bind_##name(py::module_&); \
  bind_##name(module)
  ABRUPT_BIND(tasks);
  ABRUPT_BIND(registry);
  ABRUPT_BIND(model);
  ABRUPT_BIND(modules);
  ABRUPT_BIND(mechanisms);
  ABRUPT_BIND(runs);
  ABRUPT_BIND(logs);
  ABRUPT_BIND(training);
  ABRUPT_BIND(own_loop);
  ABRUPT_BIND(landscape);
  ABRUPT_BIND(quantization);
  ABRUPT_BIND(regression);
  ABRUPT_BIND(transport);
  ABRUPT_BIND(causal);
#undef ABRUPT_BIND
}

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate);
  module.def("cli", run_command, WithoutGil());
  module.def("suspend_matmul_settings", suspend_matmul_settings);
  module.def("restore_matmul_settings", restore_matmul_settings);
  bind_files(module);
}

}  // namespace abrupt::python

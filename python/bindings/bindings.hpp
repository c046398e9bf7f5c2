#pragma once

#include <torch/csrc/utils/pybind.h>

#include <pybind11/stl/filesystem.h>

#include "abrupt/run/run.hpp"
#include "io/json_files.hpp"

/// JSON crosses as text, and is dicts and lists on Python's side.
template <>
struct pybind11::detail::type_caster<abrupt::Json> {
  PYBIND11_TYPE_CASTER(abrupt::Json, const_name("Any"));

  bool load(handle source, bool /*convert*/) {
    value = abrupt::parse_json(module_::import("abrupt._values").attr("to_json")(source).cast<std::string>());
    return true;
  }

  static handle cast(const abrupt::Json& json, return_value_policy /*policy*/, handle /*parent*/) {
    return module_::import("json").attr("loads")(abrupt::to_text(json)).release();
  }
};

/// The module `abrupt._core`, which only the package calls. `_core.pyi` has its signatures.
namespace abrupt::python {

using Path = std::filesystem::path;
using OptionalTensor = std::optional<at::Tensor>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

// These three take the GIL where they need it.

/// Raises a Python warning.
void warn(const std::string& message);
/// The built-in types, and the tasks that Python has added.
Registry registry();
Run open_run(const Path& folder);

inline std::optional<Run> optional_run(const std::optional<Path>& folder) {
  return folder ? std::optional(open_run(*folder)) : std::nullopt;
}

inline at::Tensor or_undefined(const OptionalTensor& tensor) { return tensor.value_or(at::Tensor()); }

/// Between a `Batch` and Python's, which is made from the dict.
Batch batch_from(py::handle batch);
py::dict to_dict(const Batch& batch);

}  // namespace abrupt::python

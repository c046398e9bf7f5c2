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
/// The built-in types, and those that Python has added.
Registry registry();
/// A recorded run comes with the module and the data that Python has given it, if any.
Run open_run(const Path& folder);

inline std::optional<Run> optional_run(const std::optional<Path>& folder) {
  return folder ? std::optional(open_run(*folder)) : std::nullopt;
}

inline at::Tensor or_undefined(const OptionalTensor& tensor) { return tensor.value_or(at::Tensor()); }

/// Between a `Batch` and Python's, which is made from the dict.
Batch batch_from(py::handle batch);
py::dict to_dict(const Batch& batch);

/// From a dict of tensors, [query, key] or with a batch in front.
std::vector<Relation> relations_from(py::handle relations);
/// Adds relations of the user's own, as the ideal ones.
void add_relations(Relations& relations, const std::vector<Relation>& own);

/// A Python object that may be copied and dropped without the GIL.
using Shared = std::shared_ptr<const py::object>;
Shared share(py::object object);

/// For PyTorch's generator in a pass of training; empty in evaluation.
std::optional<uint64_t> seed_of(const Inputs& inputs, const std::string& stream);

/// The keys of a type that Python has added, from a config's fields.
Json read_options(Fields& fields, Json defaults);

/// `make(options, seed)` gives a `_tasks.TaskSource`.
TaskType python_task(const Json& defaults, const py::object& make);
/// `make(options, dimensions)` gives a `_modules.ModuleSource`.
ModelType python_model(const Json& defaults, const py::object& make);

}  // namespace abrupt::python

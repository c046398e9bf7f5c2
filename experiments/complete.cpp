#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <limits>

#include "abrupt/matrix_completion/nuclear_norm.hpp"
#include "abrupt/model/inference.hpp"
#include "abrupt/run/run.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "core/names.hpp"
#include "io/json_files.hpp"
#include "matrix_completion/analyses/matrices.hpp"

namespace abrupt::command {
namespace {

constexpr const char* expected =
    "a matrix is a list of rows with null for each missing entry, such as [[1, 2], [3, null]]";

std::string place_of(size_t index, const Matrix& matrix) {
  return detail::concat("row ", index / matrix.columns + 1, ", column ", index % matrix.columns + 1);
}

Matrix parse_matrix(const Json& rows) {
  if (!rows.is_array()) throw InputError("holds a JSON ", rows.type_name(), ", but ", expected);
  if (rows.empty() || rows.front().empty()) throw InputError("holds no first entry, but ", expected);
  Matrix matrix{.rows = 0, .columns = std::ssize(rows.front()), .entries = {}};
  for (const Json& row : rows) {
    ++matrix.rows;
    if (!row.is_array()) throw InputError("row ", matrix.rows, " is a ", row.type_name(), ", but ", expected);
    if (std::ssize(row) != matrix.columns) {
      throw InputError("row ", matrix.rows, " has length ", row.size(), ", but row 1 has length ", matrix.columns,
                       "; write null for a missing entry");
    }
    for (const Json& entry : row) {
      if (!entry.is_number() && !entry.is_null()) {
        throw InputError(place_of(matrix.entries.size(), matrix), " is ", to_text(entry).substr(0, 40),
                         ", but an entry is a number, or null if it is missing");
      }
      matrix.entries.push_back(entry.is_null() ? std::numeric_limits<double>::quiet_NaN() : entry.get<double>());
    }
  }
  if (std::ranges::all_of(matrix.entries, [](double entry) { return std::isnan(entry); })) {
    throw InputError("all ", matrix.rows, " × ", matrix.columns,
                     " entries are null, but at least one must be observed");
  }
  return matrix;
}

Matrix read_matrix(const std::string& file) {
  Json rows;
  try {
    rows = read_json(file);
  } catch (const InputError& error) {  // often the NaN that Python writes
    throw InputError(error.what(), "; ", expected);
  }
  return naming(file, [&] { return parse_matrix(rows); });
}

void warn_of_empty_lines(const Matrix& matrix) {
  const auto missing = at::tensor(matrix.entries).view({matrix.rows, matrix.columns}).isnan();
  for (const auto& [line, across] : {std::pair{"row", 1}, {"column", 0}}) {
    for (const auto& index : missing.all(across).nonzero().unbind()) {
      warn(detail::concat(line, " ", index.item<int64_t>() + 1, " has no observed entry, so nothing determines it"));
    }
  }
}

void require_fit(const Matrix& matrix, const Run& run) {
  const auto task = analysis::matrix_options(*make_task(run.experiment()));
  if (!task)
    throw InputError(run.folder(), " was trained on ", run.config()["task"]["type"], ", not on matrix_completion");
  const bool among_sizes = matrix.rows == matrix.columns && std::ranges::count(task->sizes, matrix.rows) > 0;
  if (!among_sizes && (task->rows != matrix.rows || task->columns != matrix.columns)) {
    throw InputError(
        "the matrix is ", matrix.rows, " × ", matrix.columns, ", but ", run.folder(), " was trained on ",
        task->sizes.empty() ? detail::concat(task->rows, " × ", task->columns) : "squares of " + listing(task->sizes),
        "; without --run any size will do");
  }
  for (size_t index = 0; index < matrix.entries.size(); ++index) {
    if (std::abs(matrix.entries[index]) > MatrixCompletion::largest_value) {
      throw InputError(place_of(index, matrix), " is ", matrix.entries[index], ", but the model's tokens end at ±",
                       MatrixCompletion::largest_value, "; scale the matrix down");
    }
  }
}

Matrix filled_by(const Model& model, Matrix matrix) {
  const auto values = at::tensor(matrix.entries).unsqueeze(0);
  const auto tokens = MatrixCompletion::encode(values.nan_to_num(0), values.isnan()).tokens;
  const auto filled = values.where(values.isfinite(), predict(model, tokens).squeeze(2).to(at::kCPU, at::kDouble));
  std::copy_n(filled.const_data_ptr<double>(), filled.numel(), matrix.entries.begin());
  return matrix;
}

Json to_rows(const Matrix& matrix) {
  Json rows = Json::array();
  for (auto row = matrix.entries.begin(); row != matrix.entries.end(); row += matrix.columns) {
    rows.push_back(std::vector(row, row + matrix.columns));
  }
  return rows;
}

void print_matrix(const std::string& title, const Json& rows) {
  std::cout << title << '\n';
  for (const Json& row : rows) {
    for (const double entry : row) std::cout << detail::concat(' ', std::setw(10), std::setprecision(4), entry);
    std::cout << '\n';
  }
}

}  // namespace

Status run(const Complete& arguments, const Context& context) {
  const Matrix matrix = read_matrix(arguments.file);
  warn_of_empty_lines(matrix);

  Json result = {{"nuclear_norm", nullptr}};
  if (!arguments.run.empty()) {
    const Run trained(arguments.run, context.registry, warn);
    require_fit(matrix, trained);
    result["model"] =
        to_rows(filled_by(trained.model_at(arguments.step ? *arguments.step : trained.last_checkpoint()), matrix));
  }
  const auto solution = naming(arguments.file, [&] { return minimize_nuclear_norm(matrix); });
  if (!solution.converged) {
    warn(detail::concat("the solver has not converged after ", solution.iterations,
                        " iterations: the least nuclear norm may be lower by ", solution.gap, " of this one"));
  }
  result["nuclear_norm"] = to_rows(solution.completed);

  if (context.json) {
    print_result(result, context);
  } else {
    for (const auto& method : result.items()) print_matrix(method.key(), method.value());
  }
  return success;
}

}  // namespace abrupt::command

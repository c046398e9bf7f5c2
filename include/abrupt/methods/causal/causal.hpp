#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "abrupt/core/csv_options.hpp"
#include "abrupt/methods/causal/data.hpp"
#include "abrupt/train/train.hpp"

/// Causal models of a table. They assume additive noise, no hidden causes and no cycles.
namespace abrupt::causal {

/// Reads CSV with a header, and refuses text and gaps in the columns that are not `ignored`.
Data read_data(const std::filesystem::path& file, const std::vector<std::string>& ignored = {}, const Warn& warn = {},
               const CsvOptions& options = {});
void write_data(const std::filesystem::path& file, const Data& data);

/// The columns with causes first, by the order model that ships with the library or by that of a run.
std::vector<std::string> find_order(const Data& data, const std::optional<Run>& model = {});

struct FitOptions {
  std::vector<std::string> order{};   ///< causes first
  std::optional<Edges> graph{};       ///< in place of an order
  std::optional<Edges> true_graph{};  ///< what the analysis `graph` compares with
  std::optional<Run> order_model{};   ///< in place of both: the run of an order model, which guesses the order
  Overrides overrides{};              ///< of configs/cpu/fip.json
  Registry registry{};
};

/// Trains FiP into a new run folder, which keeps a copy of the table, and follows its `graph` through training.
Run fit(const Data& data, const std::filesystem::path& folder, const FitOptions& options = {},
        const Monitor& monitor = {});

/// How mechanisms are found for a table and its graph. A fit takes seconds. Cond-FiP needs no training.
enum class Method { fit, cond_fip };

/// The f of x = f(x) + noise for one table, in which each column reads only its parents in `graph()`. All values are in
/// that table's units. Tables that it is given need its columns, in any order.
class Mechanisms {
 public:
  /// Those that a run on one table had at a checkpoint, by default its last. Warns if its order was a guess.
  explicit Mechanisms(const Run& run, std::optional<int64_t> step = {}, const Warn& warn = {});
  /// Those of a fit that is not kept, or of the Cond-FiP that ships. A `model` is a run of Cond-FiP, and replaces both.
  /// If `should_stop` ends the fit, this throws.
  Mechanisms(const Data& data, const Edges& graph, const std::optional<Run>& model = {}, const Warn& warn = {},
             Method method = Method::fit, const std::function<bool()>& should_stop = {});

  const std::vector<std::string>& columns() const;

  /// f at each row.
  Data predict(const Data& rows) const;
  /// Of each row of its own table.
  Data noise() const;

  /// [effect, cause]: the mean of |∂f / ∂x| over the table, with each column in units of its deviation.
  at::Tensor strengths() const;
  /// The edges that were given, or else those that held-out rows show. A `threshold` lists only the stronger ones.
  Edges graph(double threshold = 0) const;

  /// New rows, with only values that each column can have. Refuses to hold a cause outside its range in the table.
  Data sample(int64_t count, const Assignments& held = {}, uint64_t seed = 0) const;
  /// What the rows would have been, each with its own noise. Also refuses to move a column whose noise is not additive.
  Data counterfactual(const Data& rows, const Assignments& held) const;

  struct Parts;

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace abrupt::causal

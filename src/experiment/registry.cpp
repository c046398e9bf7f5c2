#include "abrupt/experiment/registry.hpp"

#include "optim/rules.hpp"
#include "tasks/causal_table.hpp"

namespace abrupt {

/// Each task is `std::unique_ptr<Task> read_NAME(Fields&, uint64_t seed)`, in a file of its own under `tasks`, and
/// each model a function of that name under `model`.
Registry::Registry() : rules(built_in_rules()) {
#define ABRUPT_ADD(name)                                       \
  extern std::unique_ptr<Task> read_##name(Fields&, uint64_t); \
  tasks[#name] = read_##name
  ABRUPT_ADD(matrix_completion);
  ABRUPT_ADD(causal_matrix_completion);
  ABRUPT_ADD(histogram);
  ABRUPT_ADD(moving_window_sum);
  ABRUPT_ADD(text);
  ABRUPT_ADD(markov_chain);
  ABRUPT_ADD(modular_addition);
  ABRUPT_ADD(sparse_parity);
  ABRUPT_ADD(linear_regression);
  ABRUPT_ADD(random_causal_table);
  ABRUPT_ADD(causal_order);
  ABRUPT_ADD(causal_mechanisms);
#undef ABRUPT_ADD
  tasks[causal::table_type] = causal::table_reader();

#define ABRUPT_ADD(name)                                                        \
  extern std::unique_ptr<Architecture> read_##name(Fields&, const Dimensions&); \
  models[#name] = read_##name
  ABRUPT_ADD(fip);
  ABRUPT_ADD(order_model);
  ABRUPT_ADD(cond_fip_encoder);
  ABRUPT_ADD(cond_fip);
#undef ABRUPT_ADD
}

}  // namespace abrupt

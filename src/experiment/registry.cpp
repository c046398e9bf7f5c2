#include "abrupt/experiment/registry.hpp"

#include "optim/rules.hpp"

namespace abrupt {

/// Each task is `std::unique_ptr<Task> read_NAME(Fields&, uint64_t seed)`, in a file of its own under `tasks`.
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
#undef ABRUPT_ADD
}

}  // namespace abrupt

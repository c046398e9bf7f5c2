#include "abrupt/experiment/registry.hpp"

#include "optim/rules.hpp"
#include "tasks/matrix_completion_json.hpp"

namespace abrupt {

Registry::Registry() {
  tasks["matrix_completion"] = read_matrix_completion;
  rules["sgd"] = {.make = read_sgd};
  rules["adam"] = {.make = read_adam};
  rules["adamw"] = {.make = read_adamw};
  rules["swan"] = {.make = read_swan, .matrices_only = true};
}

}  // namespace abrupt

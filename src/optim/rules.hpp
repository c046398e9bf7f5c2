#pragma once

#include <map>
#include <string>

#include "abrupt/optim/update_rule.hpp"

namespace abrupt {

using RuleTypes = std::map<std::string, RuleType>;

// The first three follow torch.optim, in their keys and defaults too.
std::unique_ptr<UpdateRule> read_sgd(Fields& fields);
std::unique_ptr<UpdateRule> read_adam(Fields& fields);
std::unique_ptr<UpdateRule> read_adamw(Fields& fields);
std::unique_ptr<UpdateRule> read_swan(Fields& fields);

}  // namespace abrupt

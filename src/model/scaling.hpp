#pragma once

#include <string>
#include <vector>

#include "abrupt/core/fields.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {

/// Reads the object under `key`. A scaling that changes nothing is written as null.
void read_scaling(Fields& fields, const std::string& key, Scaling& scaling);

/// Whether it can give any parameter another factor than 1.
bool has_effect(const Scaling& scaling);

/// Refuses a factor that selects none of `plan`. `path` names the scaling.
void check_scaling(const Scaling& scaling, const std::string& path, const std::vector<PlannedParameter>& plan);

/// The factor for a parameter that has its value, in a model of that many layers.
double factor_for(const Parameter& parameter, const Scaling& scaling, int64_t layers);

}  // namespace abrupt

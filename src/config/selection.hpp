#pragma once

#include "abrupt/config/experiment.hpp"

// What the lists of `train.freeze` and `train.start_from` select. An entry is a component, a pattern of parameter
// names, or a head: `blocks.0.attn.2` for all that it has, or `blocks.0.attn.2.query` for one of its maps.

namespace abrupt {

/// Which of a parameter's head slices are selected. A parameter without them is one slice.
struct Selection {
  std::vector<bool> slices;

  bool any() const { return std::ranges::count(slices, true) > 0; }
  bool all() const { return std::ranges::count(slices, false) == 0; }
  /// True at the selected entries. It broadcasts over the parameter's value, and is on its device.
  at::Tensor mask(const Parameter& parameter) const;
};

/// The last entry that matches decides, and one with `!` in front decides against. A list that begins with such an
/// exception starts from all parameters.
Selection selection_of(const std::vector<std::string>& selectors, const Parameter& parameter);

/// Whether all of it is.
inline bool is_frozen(const Parameter& parameter, const TrainOptions& train) {
  return selection_of(train.freeze, parameter).all();
}

}  // namespace abrupt

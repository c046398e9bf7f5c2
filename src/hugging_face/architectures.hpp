#pragma once

#include <string>
#include <vector>

#include "abrupt/core/json.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt {

/// One of Hugging Face's tensors.
struct StoredTensor {
  /// Its name, and those of the tensors that are tied to it.
  std::vector<std::string> names;
  /// The parameters that it joins along their outputs. A model may lack some, such as its biases.
  std::vector<PlannedParameter> parts;
  bool transposed = false;  ///< a matrix is [inputs, outputs]
  int64_t rounds = 1;       ///< the parts take turns this often, each with that share of its outputs

  std::vector<int64_t> shape() const;
};

/// How one of Hugging Face's model classes holds our parameters.
struct HuggingFaceArchitecture {
  Json config;       ///< its config.json
  std::string base;  ///< what stands before the names of all but the head's tensors
  std::vector<StoredTensor> tensors;
};

/// The class that stands for a model. Refuses, by its key, a setting that it cannot express.
HuggingFaceArchitecture architecture_of(const ModelOptions& options, const Dimensions& dimensions);

}  // namespace abrupt

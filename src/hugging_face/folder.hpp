#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "abrupt/core/error.hpp"
#include "abrupt/model/model.hpp"
#include "hugging_face/architectures.hpp"
#include "hugging_face/tensor_folder.hpp"
#include "run/first_weights.hpp"

namespace abrupt {

/// A folder of Hugging Face's, as the source of a model's weights and as the pattern for its export.
class HuggingFaceFolder : public ImportedWeights {
 public:
  explicit HuggingFaceFolder(std::filesystem::path folder);

  const std::filesystem::path& path() const override { return folder_; }
  /// The names of the files that matter: the config, the weights and the tokenizer.
  std::vector<std::string> files() const override;

  /// Refuses tensors that do not fit such a model. Warns of those that it has no use for, and of a head that they lack.
  void check(const ModelOptions& options, const Dimensions& dimensions, bool needs_head, const Warn& warn) const;

  /// Gives a checked model its weights. A head that the folder lacks is drawn.
  void fill(Model& model, uint64_t seed) const override;

  /// Writes this folder again as `out`, with the model's weights. Those of a `trained` model are written in fp32, and
  /// include a head that was drawn; the others keep the types that they came in.
  void write(const Model& model, bool trained, const std::filesystem::path& out) const;

  static constexpr const char* config_file = "config.json";

 private:
  /// The names under which the folder holds a tensor.
  std::vector<std::string> find(const StoredTensor& tensor, const std::string& base, bool tied) const;
  void check_tensor(const StoredTensor& tensor, const std::string& name) const;

  std::filesystem::path folder_;
  TensorFolder tensors_;
};

}  // namespace abrupt

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "abrupt/core/fields.hpp"
#include "abrupt/tasks/task.hpp"
#include "tasks/corpus.hpp"

namespace abrupt {

/// Language modelling on the sequences that a text is cut into: each next token, or the tokens behind masks.
///
/// A run outlives its text. So where the files are not the ones that its config was written for, or it names none, the
/// task still gives its dimensions, and refuses only to give data.
class Text : public Task {
 public:
  Text(Fields& fields, uint64_t seed);

  /// Takes the objective that fits the model: next tokens if that is causal, else masked ones.
  void follow_model(bool causal) override { causal_ = causal; }
  bool names_its_data() const override { return has_path_; }
  bool has_attention_mask() const override { return false; }

  TaskInfo info() const override;
  Batch batch(const std::string& split, std::span<Example> examples) const override;

 private:
  /// Returns the files' fingerprint, which is `recorded` if that is of the same paths.
  std::optional<std::string> open(const CorpusOptions& files, const std::optional<std::string>& recorded);
  const Corpus& corpus() const;

  bool has_path_ = false;
  int64_t sequences_in(const std::string& split) const;
  /// [examples, length + 1]
  at::Tensor windows(const std::string& split, std::span<const Example> examples) const;

  uint64_t seed_;
  bool causal_ = true;
  int64_t length_ = 256;
  int64_t vocabulary_ = 256;           // of the text
  std::optional<int64_t> mask_token_;  // if empty, one more token after the text's
  double mask_probability_ = 0.15;
  std::optional<Corpus> corpus_;
  std::string why_no_corpus_;
};

}  // namespace abrupt

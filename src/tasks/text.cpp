#include "tasks/text.hpp"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "abrupt/core/error.hpp"
#include "core/shuffle.hpp"
#include "io/checksum.hpp"

namespace abrupt {
namespace {

std::optional<std::string> read_string_or_null(Fields& fields, const std::string& key) {
  fields.settle(key, nullptr);
  if (fields.peek(key).is_null()) return std::nullopt;
  std::string value;
  fields.read(key, value);
  return value;
}

/// The path is recorded whole, so that the run goes on from any folder.
std::optional<std::string> read_path(Fields& fields, const std::string& key) {
  const std::optional<std::string> path = read_string_or_null(fields, key);
  if (!path) return std::nullopt;
  if (path->empty()) fields.refuse(key, "but must name a file");
  const std::filesystem::path whole = std::filesystem::absolute(*path);
  fields.settle(key, whole.string());
  return whole.string();
}

}  // namespace

Text::Text(Fields& fields, uint64_t seed) : seed_(seed) {
  CorpusOptions files;
  files.path = read_path(fields, "path").value_or("");
  has_path_ = !files.path.empty();
  files.held_out_path = read_path(fields, "held_out_path");
  fields.read("held_out_fraction", files.held_out_fraction,
              {.low = 0, .high = 1, .excludes_low = true, .excludes_high = true});
  fields.read("sequence_length", length_, between(1, 1 << 24));
  files.shortest_part = length_ + 1;
  std::optional<int64_t> vocabulary;
  fields.read("vocabulary", vocabulary, between(2, largest_vocabulary));
  fields.read("mask_token", mask_token_, at_least(0));
  fields.read("mask_probability", mask_probability_, {.low = 0, .high = 1, .excludes_low = true});
  const std::optional<std::string> recorded = read_string_or_null(fields, "fingerprint");
  fields.finish();  // a misspelt key is the likelier cause of a text that does not fit

  if (const auto fingerprint = open(files, recorded)) fields.settle("fingerprint", *fingerprint);
  if (corpus_ && !corpus_->is_bytes()) vocabulary_ = std::max<int64_t>(corpus_->survey().largest_token + 1, 2);
  vocabulary_ = vocabulary.value_or(vocabulary_);
  if (corpus_) {
    fields.settle("vocabulary", vocabulary_);
    corpus_->require_below(vocabulary_);
  }
  if (mask_token_ >= vocabulary_) {
    fields.refuse("mask_token", detail::concat("which is beyond the vocabulary of ", vocabulary_));
  }
}

std::optional<std::string> Text::open(const CorpusOptions& files, const std::optional<std::string>& recorded) {
  if (files.path.empty()) {
    why_no_corpus_ = "task.path is missing; it must name a text or a shard of tokens";
    return std::nullopt;
  }
  // The paths are in it, so that a copied config may name other files.
  const std::string of_paths =
      detail::concat(std::hex, crc32c(files.path + '\0' + files.held_out_path.value_or("")), "-");
  const auto fingerprint = [&] {
    return detail::concat(of_paths, std::hex, corpus().survey().checksum, "-", corpus().size());
  };
  if (!recorded || !recorded->starts_with(of_paths)) {
    corpus_.emplace(files).require_known_formats();
    return fingerprint();
  }

  try {
    corpus_.emplace(files);
    if (fingerprint() == *recorded) return recorded;
    corpus_.reset();
    why_no_corpus_ = detail::concat(files.path, files.held_out_path ? " or " + *files.held_out_path : "",
                                    " has changed since the run began; a new run, a fork or an evaluation takes it as "
                                    "it is now with --set task.fingerprint=null");
  } catch (const InputError& error) {
    why_no_corpus_ = error.what();
  }
  return recorded;
}

const Corpus& Text::corpus() const {
  if (!corpus_) throw InputError(why_no_corpus_);
  return *corpus_;
}

int64_t Text::sequences_in(const std::string& split) const {
  const int64_t trained = corpus().first_held_out();
  return ((split == "train" ? trained : corpus().size() - trained) - 1) / length_;
}

TaskInfo Text::info() const {
  const int64_t tokens = causal_ || mask_token_ ? vocabulary_ : vocabulary_ + 1;
  TaskInfo info = {.dimensions = {.vocabulary = tokens, .positions = length_, .outputs = tokens, .causal = causal_}};
  info.dimensions.masked_language = !causal_;
  if (!corpus_) return info;
  for (auto& [split, size] : info.splits) size = sequences_in(split);
  info.floors = {{"guess", "loss", std::log(vocabulary_)},
                 {"token frequencies", "loss", corpus_->survey().frequency_loss}};
  return info;
}

at::Tensor Text::windows(const std::string& split, std::span<const Example> examples) const {
  // Shuffled, so that the first examples of a split, which are its sample, come from all over it.
  const Shuffle order(Random(seed_, "text/" + split), sequences_in(split));
  const int64_t start = split == "train" ? 0 : corpus().first_held_out();
  at::Tensor all = at::empty({std::ssize(examples), length_ + 1}, at::kLong);
  auto* row = all.data_ptr<int64_t>();
  for (const Example& example : examples) {
    corpus().read(start + order[example.index] * length_, {row, row + length_ + 1});
    row += length_ + 1;
  }
  return all;
}

Batch Text::batch(const std::string& split, std::span<Example> examples) const {
  const at::Tensor whole = windows(split, examples), text = whole.slice(1, 0, -1).contiguous();
  Batch batch = {.tokens = text, .targets = text, .loss = Loss::cross_entropy, .perplexity = true};
  if (causal_) {
    batch.targets = whole.slice(1, 1).contiguous();
    return batch;
  }
  const at::Tensor hidden = at::empty(text.sizes(), at::kBool);
  bool* next = hidden.data_ptr<bool>();
  for (Example& example : examples) {
    next = std::generate_n(next, length_, [&] { return example.random.uniform() < mask_probability_; });
  }
  batch.tokens = text.masked_fill(hidden, mask_token_.value_or(vocabulary_));
  batch.weights = hidden.to(at::kFloat);
  return batch;
}

std::unique_ptr<Task> read_text(Fields& fields, uint64_t seed) { return std::make_unique<Text>(fields, seed); }

}  // namespace abrupt

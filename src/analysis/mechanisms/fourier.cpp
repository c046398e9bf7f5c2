#include "analysis/mechanisms/fourier.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <numbers>

#include "abrupt/model/inference.hpp"
#include "abrupt/tasks/evaluate.hpp"
#include "analysis/built_in.hpp"
#include "analysis/findings.hpp"
#include "core/names.hpp"

namespace abrupt::analysis {
namespace {

constexpr double key_share = 0.9;         // the fraction of the embeddings' power that the key frequencies must hold
constexpr int64_t largest_modulus = 512;  // the logits of all pairs are held at once

/// Orthonormal Fourier basis vectors, [cosines then sines, residue]. The sine row of frequency modulus / 2 is 0.
at::Tensor waves(const at::Tensor& frequencies, const at::Tensor& residues, int64_t modulus) {
  const at::Tensor angles = frequencies.outer(residues).remainder(modulus).to(at::kDouble) *
                            (2 * std::numbers::pi / static_cast<double>(modulus));
  const at::Tensor both = at::cat({angles.cos(), angles.sin()}), norms = both.norm(2, 1, true);
  return both * (norms > 1e-6) / norms.clamp_min(1e-6);
}

at::Tensor number_embeddings(const Model& model) {
  return model.token_embeddings().detach().slice(0, 0, model.dimensions().outputs);
}

/// The logits for every prompt "a b =": [a, b, class], on the CPU.
at::Tensor logits_of_all_pairs(const Model& model, const Batch& example) {
  const int64_t modulus = model.dimensions().outputs;
  const at::Tensor pairs = at::arange(modulus * modulus), tokens = example.tokens[0].repeat({modulus * modulus, 1});
  tokens.select(1, 0).copy_(pairs.floor_divide(modulus));
  tokens.select(1, 1).copy_(pairs % modulus);
  return predict(model, tokens).select(1, -1).to(at::kCPU, at::kDouble).view({modulus, modulus, -1});
}

double loss_on_pairs(const at::Tensor& logits, const Batch& pairs) {
  const at::Tensor rows = pairs.tokens.select(1, 0) * logits.size(0) + pairs.tokens.select(1, 1);
  return -logits.flatten(0, 1)
              .index_select(0, rows)
              .log_softmax(1)
              .gather(1, pairs.targets.slice(1, -1))
              .mean()
              .item<double>();
}

Measure prepare_fourier(const Subject& subject) {
  const int64_t modulus = subject.final_model.dimensions().outputs;
  const std::vector<int64_t> keys = key_frequencies(frequency_powers(number_embeddings(subject.final_model)));
  Subject training = subject;
  training.split = "train";
  return [=, pairs = training.data(modulus * modulus), held_out = subject.data()](const Model& model) {
    const at::Tensor logits = logits_of_all_pairs(model, pairs), in_keys = part_in_frequencies(logits, keys);
    Table table = {{{"scope", "model"},
                    {"train_loss", loss_on_pairs(logits, pairs)},
                    {"restricted_loss", loss_on_pairs(in_keys + logits.mean(at::IntArrayRef{0, 1}), pairs)},
                    {"excluded_loss", loss_on_pairs(logits - in_keys, pairs)},
                    {"accuracy", evaluate(model, held_out).at("accuracy")},
                    {"key_frequencies", keys}}};
    const at::Tensor powers = frequency_powers(number_embeddings(model));
    for (int64_t frequency = 1; frequency <= powers.numel(); ++frequency) {
      table.push_back({{"scope", "frequency"},
                       {"frequency", frequency},
                       {"power", powers[frequency - 1].item<double>()},
                       {"is_key", std::ranges::count(keys, frequency) > 0}});
    }
    return table;
  };
}

std::string why_no_fourier(const Subject& subject) {
  const Batch batch = subject.data(64);
  const int64_t modulus = subject.final_model.dimensions().outputs;
  const bool adds = batch.loss == Loss::cross_entropy && batch.tokens.defined() && !batch.features.defined() &&
                    batch.tokens.size(1) == 3 && (batch.tokens.slice(1, 0, 2) < modulus).all().item<bool>() &&
                    (batch.tokens.select(1, 2) == batch.tokens[0][2]).all().item<bool>() &&
                    batch.targets.select(1, 2).equal(batch.tokens.slice(1, 0, 2).sum(1) % modulus);
  if (!adds) return "it needs a task that answers \"a b =\" with (a + b) mod p, as modular_addition does";
  if (modulus > largest_modulus) return detail::concat("it takes a modulus of up to ", largest_modulus);
  return subject.final_model.has_token_embeddings() ? "" : "it needs a model with token embeddings";
}

Json fourier_findings(const Subject& subject, const Table& rows) {
  Table curve = rows;
  std::erase_if(curve, [](const Json& row) { return row.at("scope") != "model"; });
  std::vector<std::string> sentences = {"The final token embeddings have 90% of their power in the frequencies " +
                                        listing(curve.back().at("key_frequencies").get<std::vector<int64_t>>()) + "."};
  const double half_of_chance = std::log(subject.final_model.dimensions().outputs) / 2;
  const auto restricted =
      std::ranges::find_if(curve, [&](const Json& row) { return number_in(row, "restricted_loss") < half_of_chance; });
  const auto accurate = std::ranges::find_if(curve, [](const Json& row) { return number_in(row, "accuracy") > 0.5; });
  if (restricted != curve.end() && accurate != curve.end() && accurate != curve.begin()) {
    sentences.push_back(detail::concat("The loss restricted to those frequencies is below half of a guess's by step ",
                                       restricted->at("step"), ", and the accuracy is above 50% by step ",
                                       accurate->at("step"), "."));
  }
  return {{"sentences", sentences}};
}

}  // namespace

at::Tensor frequency_powers(const at::Tensor& embeddings) {
  const int64_t modulus = embeddings.size(0);
  const at::Tensor projections =
      waves(at::arange(1, modulus / 2 + 1), at::arange(modulus), modulus).mm(embeddings.to(at::kCPU, at::kDouble));
  const at::Tensor powers = projections.square().sum(1).view({2, -1}).sum(0);
  return powers / powers.sum().clamp_min(1e-300);
}

std::vector<int64_t> key_frequencies(const at::Tensor& powers) {
  const at::Tensor order = powers.argsort(/*stable=*/true, 0, /*descending=*/true);
  std::vector<int64_t> keys;
  double held = 0;
  while (held < key_share && std::ssize(keys) < powers.numel()) {
    keys.push_back(order[std::ssize(keys)].item<int64_t>() + 1);
    held += powers[keys.back() - 1].item<double>();
  }
  return keys;
}

at::Tensor part_in_frequencies(const at::Tensor& logits, const std::vector<int64_t>& frequencies) {
  const at::Tensor numbers = at::arange(logits.size(0));
  const at::Tensor basis = waves(at::tensor(frequencies), (numbers.unsqueeze(1) + numbers).flatten(), logits.size(0));
  return basis.t().mm(basis.mm(logits.flatten(0, 1))).view(logits.sizes());
}

Analysis fourier_analysis() {
  return {.prepare = prepare_fourier,
          .uses_final_model = true,
          .why_not_applicable = why_no_fourier,
          .figures =
              {{.title = "Restricted and excluded loss",
                .caption = "On the training pairs, with only the key frequencies kept in the logits, and with only "
                           "those removed. The first falls as the general solution forms, and the second rises as the "
                           "model stops relying on memory.",
                .y = {"train_loss", "restricted_loss", "excluded_loss"},
                .where = {{"scope", "model"}},
                .log_y = true},
               {.kind = Figure::Kind::bars,
                .title = "Power of each frequency",
                .caption =
                    "The share of the token embeddings' power. The key frequencies hold 90% of it in the final model.",
                .x = "frequency",
                .y = {"power"},
                .where = {{"scope", "frequency"}}}},
          .operations = forward_passes(8),
          .findings = fourier_findings};
}

}  // namespace abrupt::analysis

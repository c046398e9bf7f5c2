#include "study/handed_parts.hpp"

#include <set>

#include "abrupt/tasks/evaluate.hpp"
#include "analysis/built_in.hpp"
#include "analysis/findings.hpp"
#include "analysis/mechanisms/heads.hpp"
#include "core/device.hpp"
#include "model/hook_points.hpp"
#include "model/slices.hpp"
#include "model/transformer/layout.hpp"
#include "run/machine.hpp"
#include "run/measuring.hpp"

namespace abrupt {
namespace {

constexpr size_t most_pattern_parts = 4, most_parts_by_layer = 2;
/// A head counts as needed if the damage from ablating it exceeds this fraction of the largest damage of any head.
constexpr double least_share_of_damage = 0.1;
/// Added to the attention scores of related keys: one such key among 64 gets e⁶ / (e⁶ + 63) = 86% of the attention.
/// Unlike a clamp, a bias leaves the head free to choose among several related keys.
constexpr double handed_bias = 6;

/// Up to `most_parts_by_layer` layers, in descending order of importance.
std::vector<int64_t> most_important(const std::map<int64_t, double>& importance) {
  std::vector<int64_t> layers;
  layers.reserve(importance.size());
  for (const auto& entry : importance) layers.push_back(entry.first);
  std::ranges::stable_sort(layers, std::greater(), [&](int64_t layer) { return importance.at(layer); });
  layers.resize(std::min(layers.size(), most_parts_by_layer));
  return layers;
}

class PartFinder {
 public:
  explicit PartFinder(const Subject& subject)
      : subject_(subject),
        model_(subject.final_model),
        config_(subject.run.config()),
        donor_(canonical(subject.run.folder())),
        step_(subject.run.last_checkpoint()),
        group_(analysis::watched_group(subject)) {
    if (pattern_points(model_).empty()) return;
    heads_ = analysis::ablate_heads(model_, subject.data(), analysis::relations_of(analysis::task_of(subject)));
    std::erase_if(heads_, [](const Json& row) { return row.at("scope") != "head"; });
    std::ranges::stable_sort(heads_, std::greater(), [&](const Json& row) { return damage(row); });
    const double largest = damage(heads_.front());
    std::erase_if(heads_,
                  [&](const Json& row) { return damage(row) <= std::max(least_share_of_damage * largest, 0.0); });
  }

  /// Hands over only the most needed head of each layer and kind, which leaves the other heads free to learn. A head
  /// of a known kind is biased towards its related keys; any other head gets the donor's attention patterns.
  void add_patterns(std::vector<HandedPart>& parts) const {
    std::set<std::pair<int64_t, std::string>> handed;
    Json biases = Json::array();
    for (const Json& head : heads_) {
      const auto layer = head.at("layer").get<int64_t>();
      const auto kind = head.at("kind").get<std::string>();
      if (!handed.emplace(layer, kind).second) continue;
      const Json heads = Json::array({head.at("head")});
      HandedPart part = {"the attention of " + analysis::head_in_words(layer, head.at("head"), kind), "pattern", layer};
      if (kind == "other") {
        const auto graft = [&](int64_t step) {
          return with_interventions({{{"hook", block_prefix(layer) + "attn.hook_pattern"},
                                      {"action", "graft"},
                                      {"run", donor_},
                                      {"step", step},
                                      {"heads", heads}}});
        };
        if (!has_first_weights()) continue;
        part.changes = graft(step_);
        part.placebo = graft(0);
      } else {
        biases.push_back({{"hook", block_prefix(layer) + "attn.hook_attn_scores"},
                          {"action", "bias"},
                          {"relation", kind},
                          {"amount", handed_bias},
                          {"heads", heads}});
        part.changes = with_interventions(Json::array({biases.back()}));
      }
      if (parts.size() < most_pattern_parts) parts.push_back(std::move(part));
    }
    if (biases.size() > 1)
      parts.push_back({"all known kinds of attention together", "pattern", std::nullopt, with_interventions(biases)});
  }

  /// Weights help only in their own basis, so values and MLPs come with the token embeddings.
  void add_weights(std::vector<HandedPart>& parts) const {
    if (!config_.at("train").value("start_from", Json()).is_null() || !has_first_weights()) return;
    const auto is_token = [](const Parameter& parameter) { return parameter.component == Component::token_embedding; };
    std::map<int64_t, double> of_heads;
    for (const Json& head : heads_) of_heads[head.at("layer")] += damage(head);
    for (const int64_t layer : most_important(of_heads)) {
      const auto is_value = [&](const Parameter& parameter) {
        return parameter.head_slices && (parameter.matches(block_prefix(layer) + "attn.value.*") ||
                                         parameter.matches(block_prefix(layer) + "attn.output.*"));
      };
      borrow(
          parts,
          {detail::concat("the values and outputs of layer ", layer, ", with the token embeddings"), "values", layer},
          is_value, is_token);
    }
    for (const int64_t layer : most_important(losses_without_mlps())) {
      const auto is_mlp = [&](const Parameter& parameter) {
        return parameter.component == Component::mlp && parameter.layer == layer;
      };
      borrow(parts, {detail::concat("the MLP of layer ", layer, ", with the token embeddings"), "mlp", layer}, is_mlp,
             is_token);
    }
    const auto is_position = [](const Parameter& parameter) {
      return parameter.component == Component::position_embedding;
    };
    borrow(parts, {"the token embeddings", "embedding"}, is_token, is_token);
    borrow(parts, {"the position embeddings", "embedding"}, is_position, is_position);
  }

 private:
  using ParameterTest = std::function<bool(const Parameter&)>;

  double damage(const Json& row) const { return analysis::number_in(row, analysis::column_of("damage", group_)); }

  /// Placebos are taken from the checkpoint of step 0.
  bool has_first_weights() const { return subject_.run.checkpoints().front() == 0; }

  /// The loss with each layer's MLP replaced by its mean.
  std::map<int64_t, double> losses_without_mlps() const {
    std::map<int64_t, double> losses;
    for (const Parameter& parameter : model_.parameters()) {
      if (parameter.component == Component::mlp && parameter.layer) losses[*parameter.layer] = 0;
    }
    const std::vector<std::string> points = points_in_blocks(model_.architecture(), "hook_mlp_out");
    for (auto& [layer, loss] : losses) {
      const std::string point = block_prefix(layer) + "hook_mlp_out";
      if (std::ranges::count(points, point) > 0)
        loss =
            analysis::number_in(evaluate(model_, subject_.data(), {mean(point)}), analysis::column_of("loss", group_));
    }
    return losses;
  }

  Json with_interventions(const Json& added) const {
    Json all = config_.at("train").value("interventions", Json::array());
    all.insert(all.end(), added.begin(), added.end());
    return {{"train.interventions", all}};
  }

  /// Adds a part that copies the parameters matching `is_own` or `is_basis` from the donor and freezes them. Adds
  /// nothing if no parameter matches `is_own`, or if none would be left to train.
  void borrow(std::vector<HandedPart>& parts, HandedPart part, const ParameterTest& is_own,
              const ParameterTest& is_basis) const {
    std::vector<std::string> names;
    for (const Parameter& parameter : model_.parameters()) {
      if (is_own(parameter) || is_basis(parameter)) names.push_back(parameter.name);
    }
    if (std::ranges::none_of(model_.parameters(), is_own) || names.size() == model_.parameters().size()) return;
    Json frozen = config_.at("train").at("freeze");
    for (const std::string& name : names) frozen.push_back(name);
    const auto from = [&](int64_t step) {
      return Json{{"train.freeze", frozen},
                  {"train.start_from", {{"run", donor_}, {"step", step}, {"components", names}}}};
    };
    part.changes = from(step_);
    part.placebo = from(0);
    parts.push_back(std::move(part));
  }

  const Subject& subject_;
  const Model& model_;
  Json config_;
  std::string donor_;
  int64_t step_;
  std::string group_;
  Table heads_;  // one ablation row per needed head, in descending order of damage
};

}  // namespace

std::vector<HandedPart> parts_to_hand_over(const Run& run, const Warn& warn) {
  const Experiment experiment = run.experiment();
  const ComputeScope threads(measuring_threads(experiment));
  const Subject subject = {run, "held_out",
                           run.model_at(run.last_checkpoint(), measuring_compute(run, experiment, {}, warn))};
  const PartFinder finder(subject);
  std::vector<HandedPart> parts;
  finder.add_patterns(parts);
  finder.add_weights(parts);
  return parts;
}

}  // namespace abrupt

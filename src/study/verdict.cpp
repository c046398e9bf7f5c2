#include "study/verdict.hpp"

#include <iomanip>
#include <numeric>

#include "analysis/findings.hpp"
#include "study/rows.hpp"
#include "study/waits.hpp"

namespace abrupt {
namespace {

constexpr double significance = 0.05;

RunRows runs_of_case(const Study& study, const std::string& name) {
  RunRows rows;
  for (const Json& row : study.runs) {
    if (row.at("case") == name) rows.push_back(&row);
  }
  return settled_among(rows);
}

Json time_to_learn(const RunRows& runs) {
  const Json survival = survival_of(runs, "learned_step", "step");
  return {{"learned_step", survival.at("median")},
          {"low", survival.at("low")},
          {"high", survival.at("high")},
          {"learned", std::ranges::count_if(runs, [](const Json* row) { return !row->at("learned_step").is_null(); })},
          {"runs", runs.size()}};
}

std::string wait_in_words(const Json& waited) {
  const std::string count = detail::concat(waited.at("learned"), " of ", waited.at("runs"));
  if (waited.at("learned_step").is_null()) return "only " + count + " runs learn";
  const auto step = [&](const char* key) { return analysis::brief_number(waited.at(key)); };
  const std::string interval =
      waited.at("low").is_null()
          ? ""
          : "; 95% interval " + step("low") + (waited.at("high").is_null() ? " or more" : " to " + step("high"));
  return "the median run learns at step " + step("learned_step") + " (" + count + " learn" + interval + ")";
}

}  // namespace

double median_wait(const Json& waited) {
  return waited.at("learned_step").is_null() ? INFINITY : waited.at("learned_step").get<double>();
}

std::string part_case(const HandedPart& part, size_t index) {
  return detail::concat(index + 1, "-", part.kind, part.layer ? detail::concat("-layer-", *part.layer) : "");
}

std::string placebo_case(const HandedPart& part, size_t index) { return part_case(part, index) + "-untrained"; }

std::vector<double> holm_corrected(const std::vector<double>& values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return values[index]; });
  std::vector<double> corrected(values.size());
  double largest = 0;
  for (size_t rank = 0; rank < order.size(); ++rank)
    corrected[order[rank]] = largest =
        std::clamp(static_cast<double>(order.size() - rank) * values[order[rank]], largest, 1.0);
  return corrected;
}

Json judge_parts(const Study& study, const std::vector<HandedPart>& parts) {
  const RunRows control = runs_of_case(study, control_case);
  Json result = {{"control", time_to_learn(control)}, {"parts", Json::array()}};
  std::vector<double> uncorrected(parts.size());
  for (size_t index = 0; index < parts.size(); ++index)
    uncorrected[index] =
        log_rank_between(control, runs_of_case(study, part_case(parts[index], index)), "learned_step").value_or(1);
  const std::vector<double> corrected = holm_corrected(uncorrected);

  for (size_t index = 0; index < parts.size(); ++index) {
    const HandedPart& part = parts[index];
    const RunRows runs = runs_of_case(study, part_case(part, index)),
                  placebo = runs_of_case(study, placebo_case(part, index));
    Json judged = {{"name", part.name}, {"kind", part.kind}, {"layer", or_null(part.layer)}};
    judged.update(time_to_learn(runs));
    judged["p"] = corrected[index];
    bool helps = corrected[index] < significance && median_wait(judged) < median_wait(result["control"]);
    if (!placebo.empty()) {
      Json untrained = time_to_learn(placebo);
      untrained["p"] = log_rank_between(placebo, runs, "learned_step").value_or(1);
      helps = helps && untrained["p"] < significance && median_wait(judged) < median_wait(untrained);
      judged["untrained"] = untrained;
    }
    judged.update({{"helps", helps}, {"case", part_case(part, index)}, {"changes", part.changes}});
    result["parts"].push_back(std::move(judged));
  }
  return result;
}

std::vector<std::string> verdict_in_words(const Json& result) {
  std::vector<std::string> sentences = {"In fresh seeds with nothing handed over, " +
                                        wait_in_words(result.at("control")) + "."};
  size_t helpful = 0;
  for (const Json& part : result.at("parts")) {
    if (!part.at("helps").get<bool>()) continue;
    ++helpful;
    sentences.push_back(detail::concat("Given ", part.at("name").get<std::string>(), ", the median run learns at step ",
                                       analysis::brief_number(part.at("learned_step")),
                                       " (corrected p = ", std::setprecision(2), part.at("p").get<double>(), ")."));
  }
  const size_t others = result.at("parts").size() - helpful;
  if (helpful == 0) {
    sentences.push_back(
        detail::concat("No part that was tried, of ", others,
                       ", is shown to make the model learn sooner. More seeds would show a smaller effect."));
  } else if (others > 0) {
    sentences.push_back(others == 1 ? "The one other part is not shown to help."
                                    : detail::concat("The other ", others, " parts are not shown to help."));
  }
  return sentences;
}

}  // namespace abrupt

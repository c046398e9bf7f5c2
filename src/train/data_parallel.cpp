#include <c10/core/DeviceGuard.h>

#include "abrupt/train/train.hpp"
#include "core/ranks.hpp"
#include "io/json_files.hpp"
#include "train/trainer.hpp"

// The first rank alone reads and writes runs, evaluates, and decides when to stop. Before each step it gives the others
// an order: to take that step with it, after making a copy of its trainer if they have none of this one.

namespace abrupt {
namespace {

constexpr const char* same_trainer = "";
constexpr const char* no_more_steps = "end";

}  // namespace

void Trainer::share_tensors() {
  for (const auto& [name, tensor] : model_.stored_tensors()) ranks_->broadcast(tensor);
  for (const auto& [name, tensor] : optimizer_.state()) ranks_->broadcast(tensor);
}

void Trainer::lead() {
  static int64_t copies = 0;
  if (copy_number_ == copies) {
    ranks_->broadcast(same_trainer);
    return;
  }
  copy_number_ = ++copies;
  ranks_->broadcast(to_text({{"config", to_json(experiment_)},
                             {"device", model_.compute().device.str()},
                             {"step", counters_.step},
                             {"starts", starts_}}));
  share_tensors();
}

void Trainer::follow(Ranks& ranks, const Registry& registry) {
  std::optional<Trainer> copy;
  for (std::string order; (order = ranks.broadcast(std::string())) != no_more_steps;) {
    if (order != same_trainer) {
      const Json original = Json::parse(order);
      const c10::Device device = ranks.own_device(original.at("device").get<std::string>());
      const Fill unfilled = [](Model&) {};
      copy.emplace(parse_experiment(original.at("config"), {}, registry), device, unfilled,
                   Counters{.step = original.at("step")}, original.at("starts").get<RuleStarts>());
      copy->share_tensors();
    }
    if (!copy) throw Error("the first rank takes a step with a trainer that it has not shared");
    const c10::DeviceGuard on_device(copy->model().compute().device);
    copy->learn_from(copy->next_batch());  // the first rank looks after the loss
  }
}

void data_parallel(const std::function<void()>& work, const Registry& registry) {
  if (this_rank().is_alone || Ranks::joined() != nullptr) return work();
  {
    Ranks ranks;
    if (ranks.are_alike()) {
      if (ranks.index() > 0) return Trainer::follow(ranks, registry);
      work();
      ranks.broadcast(no_more_steps);
      return;
    }
  }
  work();  // each was started for something else
}

}  // namespace abrupt

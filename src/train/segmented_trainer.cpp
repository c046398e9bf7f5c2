#include "train/segmented_trainer.hpp"

#include <ranges>

#include "config/parts.hpp"
#include "model/transformer/growth.hpp"
#include "run/first_weights.hpp"
#include "run/machine.hpp"
#include "run/origin.hpp"
#include "run/same_data.hpp"

namespace abrupt {
namespace {

/// For each parameter that a segment trains, the step since which it has had the rule that it has there.
Trainer::RuleStarts rule_starts(const History& history, const Segment& last) {
  const auto plan = plan_parameters(last.experiment);
  std::map<std::string, std::string> rules;
  Trainer::RuleStarts starts;
  for (const auto& [from_step, experiment] : history) {
    if (from_step > last.from_step) break;
    if (depth_of(experiment) < depth_of(last.experiment)) continue;  // growth starts every rule afresh
    const Optimizer optimizer = make_optimizer(experiment);
    for (const auto& [parameter, shape] : plan) {
      const std::string rule = is_frozen(parameter, experiment.train) ? "" : optimizer.rule_of(parameter);
      if (std::exchange(rules[parameter.name], rule) != rule) starts[parameter.name] = from_step;
      if (rule.empty()) starts.erase(parameter.name);
    }
  }
  return starts;
}

/// Whether two segments of a run compute alike, given the same parameters.
bool makes_same_model(const Experiment& one, const Experiment& other) {
  // Dimensions with a mask token's NaN never compare equal.
  const bool same_dimensions =
      one.task == other.task || make_task(one)->info().dimensions == make_task(other)->info().dimensions;
  return one.precision == other.precision && one.kernels == other.kernels && same_dimensions &&
         to_json(one).at("model") == to_json(other).at("model");
}

}  // namespace

SegmentedTrainer::SegmentedTrainer(History history, c10::Device device, const Trainer::Fill& fill,
                                   const Counters& counters)
    : history_(std::move(history)), device_(device) {
  enter(segment_to(history_, counters.step), fill, counters);
}

SegmentedTrainer SegmentedTrainer::restored(const Run& run, History history, c10::Device device,
                                            const std::optional<Counters>& resume_point) {
  require_trained_here(run);
  require_same_data(run, resume_point.value_or(Counters()).step);
  if (!resume_point) return {std::move(history), device, [&](Model& model) { FirstWeights(run).fill(model); }};
  const Checkpoint checkpoint(run.folder(), resume_point->step);
  if (const auto foreign = checkpoint.foreign_to(read_record(run.folder()))) throw InputError(*foreign, "; remove it");
  const auto read = [&](Model& model) { checkpoint.open_weights().read_into(model.stored_tensors()); };
  SegmentedTrainer training(std::move(history), device, read, *resume_point);
  if (!starts_afresh(training.history_, resume_point->step))
    checkpoint.read_optimizer(training.trainer().optimizer().state());
  return training;
}

void SegmentedTrainer::enter(const Segment& segment, const Trainer::Fill& fill, const Counters& counters,
                             const CarriedState& carried) {
  const TrainOptions& options = segment.experiment.train;
  trainer_.reset();  // first, as it gives back its threads and its memory
  trainer_ =
      std::make_unique<Trainer>(segment.experiment, device_, fill, counters, rule_starts(history_, segment), carried);
  entered_ = segment.from_step;
  rows_ = {options.eval_every, options};
  checkpoints_ = {options.checkpoint_every, options};
}

void SegmentedTrainer::cross_into(const Segment& segment) {
  trainer_->settle();
  const Counters counters = trainer_->counters();
  const int64_t layers = depth_of(segment.experiment);
  const bool grows = layers > depth_of(trainer_->experiment());
  const Model old = grows ? deepened(trainer_->model(), layers) : trainer_->model();
  CarriedState carried;
  if (makes_same_model(trainer_->experiment(), segment.experiment)) carried.model = old;
  const Trainer::RuleStarts starts = rule_starts(history_, segment);
  for (const auto& [name, tensor] : trainer_->optimizer().state()) {
    const auto carries_it = [&, &key = name](const auto& start) {
      return start.second < counters.step && key.starts_with(start.first + ".");
    };
    if (std::ranges::any_of(starts, carries_it)) carried.state[name] = tensor;
  }
  const auto copy = [&](Model& model) {
    const Weights tensors = model.stored_tensors();
    for (const auto& [name, tensor] : old.stored_tensors()) tensors.at(name).copy_(tensor.detach());
  };
  enter(segment, copy, counters, carried);
}

void SegmentedTrainer::take_step() {
  if (const Segment& segment = segment_from(history_, step()); segment.from_step != entered_) cross_into(segment);
  trainer_->take_step();
}

void SegmentedTrainer::repeat_step() {
  take_step();
  if (row_is_due()) trainer_->restart_train_loss();
}

bool SegmentedTrainer::replay(const Run& run, int64_t last_step, const Monitor& monitor) {
  if (monitor.on_warning) {
    monitor.on_warning(detail::concat(run.folder(), " has no whole checkpoint with optimizer state at step ", last_step,
                                      ", so it is replayed from step ", step()));
  }
  while (step() < last_step) {
    if (monitor.should_stop && monitor.should_stop()) return false;
    if (monitor.on_progress) monitor.on_progress({step(), history_.back().experiment.train.steps, Json::object()});
    repeat_step();
  }
  const Checkpoint checkpoint(run.folder(), last_step);
  if (checkpoint.is_whole(Checkpoint::Part::weights) && !checkpoint.holds(trainer_->model().stored_tensors())) {
    throw InputError("the optimizer state of ", run.folder(), " at step ", last_step,
                     " is lost: the replay ends at other weights, so it needs the build and machine that trained them, "
                     "and a run that was trained alone");
  }
  return true;
}

bool starts_afresh(const History& history, int64_t step) {
  const Segment& segment = segment_from(history, step);
  const auto is_now = [&](const auto& start) { return start.second == step; };
  return segment.from_step == step && std::ranges::all_of(rule_starts(history, segment), is_now);
}

std::optional<Counters> last_resume_point(const Run& run, const History& history, int64_t latest, const Warn& warn) {
  const std::vector<int64_t> steps = run.checkpoints();
  for (const int64_t step : std::views::reverse(steps)) {
    if (step > latest) continue;
    try {
      using enum Checkpoint::Part;
      return Checkpoint(run.folder(), step).verify(starts_afresh(history, step) ? weights : everything);
    } catch (const InputError& damage) {
      if (warn) warn(std::string(damage.what()) + "; passing over it");
    }
  }
  return std::nullopt;
}

}  // namespace abrupt

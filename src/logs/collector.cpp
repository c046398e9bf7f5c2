#include "logs/collector.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "core/names.hpp"

namespace abrupt::logs {
namespace {

constexpr size_t most_keys = 100'000;
constexpr size_t most_runs = 10'000;
constexpr int64_t most_points = 100'000'000;
constexpr size_t most_shown = 40;  // metrics of an overview, beside the one that was asked for

bool is_given(const Entry& entry) { return entry.is_text || std::isfinite(entry.number); }

std::string as_written(const Entry& entry) {
  return entry.text.empty() ? detail::concat(std::setprecision(15), entry.number)
                            : std::string(entry.text.substr(0, 200));
}

}  // namespace

Collector::Collector(LogOptions options, Wanted wanted, Warn warn)
    : options_(std::move(options)), wanted_(wanted), warn_(warn ? std::move(warn) : [](const std::string&) {}) {}

void Collector::add(const Source& source, const Row& row) {
  look_up_keys(row);
  Tracks* tracks = nullptr;
  for (size_t index = 0; index < row.entries.size(); ++index) {
    const Entry& entry = row.entries[index];
    Key& key = *row_keys_[index];
    if (!is_given(entry) || key.role.as_metric == Fit::none) continue;
    std::string fault;
    if (entry.is_text) {
      if (key.fault.empty()) fault = detail::concat(key.name, " is ", as_written(entry), ", but must be a number");
    } else {
      if (!key.has_number) consider(key);
      if (!key.is_kept) continue;
      if (tracks == nullptr) tracks = &tracks_of(source, row);
      fault = add_point(row, index, tracks->by_key[&key]);
    }
    if (fault.empty() || !key.fault.empty()) continue;
    key.fault = detail::concat(source.path, row.line > 0 ? ", line " + std::to_string(row.line) : "", ": ", fault);
    if (key.role.as_metric == Fit::exact) throw InputError(key.fault);
  }
}

void Collector::look_up_keys(const Row& row) {
  row_keys_.resize(row.entries.size());
  for (size_t index = 0; index < row.entries.size(); ++index) {
    const std::string_view name = row.entries[index].key;
    if (row_keys_[index] != nullptr && row_keys_[index]->name == name) continue;  // as in the row before
    auto found = keys_.find(name);
    if (found == keys_.end()) {
      if (keys_.size() == most_keys) throw InputError("a log may have at most ", most_keys, " different keys");
      found = keys_.emplace(name, Key{.name = {}, .role = role_of(name, options_)}).first;
      found->second.name = found->first;
    }
    row_keys_[index] = &found->second;
  }
}

void Collector::consider(Key& key) {
  key.has_number = true;
  key.is_kept = wanted_ == Wanted::overview && metrics_.size() <= most_shown;
  metrics_.push_back(&key);
  const bool takes_any = wanted_ == Wanted::overview && options_.metric == "loss";
  const Fit to_beat = metric_ != nullptr ? metric_->role.as_metric : takes_any ? Fit::none : Fit::some_metric;
  if (key.role.as_metric >= to_beat) return;
  if (metric_ != nullptr && wanted_ == Wanted::one_metric) {
    metric_->is_kept = false;
    for (Tracks& tracks : runs_) tracks.by_key.clear();
    points_ = 0;
  }
  key.is_kept = true;
  metric_ = &key;
}

const Collector::Key* Collector::step_key_of(const Row& row) const {
  const Key* best = nullptr;
  for (size_t index = 0; index < row.entries.size(); ++index) {
    const Key* key = row_keys_[index];
    if (options_.step_key.empty() && !row.step_key.empty() && key->name == row.step_key) return key;
    if (is_given(row.entries[index]) && key->role.as_step < (best != nullptr ? best->role.as_step : Role::never)) {
      best = key;
    }
  }
  return best;
}

Collector::Tracks& Collector::tracks_of(const Source& source, const Row& row) {
  run_name_ = row.run;
  int best = Role::never - 1;
  for (size_t index = 0; index < row.entries.size(); ++index) {
    if (is_given(row.entries[index])) best = std::min(best, row_keys_[index]->role.as_run);
  }
  for (size_t index = 0; index < row.entries.size(); ++index) {
    const Entry& entry = row.entries[index];
    if (row_keys_[index]->role.as_run != best || !is_given(entry)) continue;
    if (!run_name_.empty()) run_name_ += ',';
    // `seed=3` says more than `3`.
    if (!entry.is_text && !entry.key.starts_with("run")) (run_name_ += entry.key) += '=';
    run_name_ += as_written(entry);
  }
  if (run_name_.empty()) {
    run_name_ = source.name;
  } else if (source.is_one_of_several) {
    run_name_.insert(0, source.name + "/");
  }
  Tracks*& tracks = runs_by_name_[run_name_];
  if (tracks == nullptr) {
    if (runs_.size() == most_runs) {
      throw InputError(source.path, " has more than the limit of ", most_runs, " runs, such as ", run_name_,
                       "; if it is one run, use --run-key none");
    }
    tracks = &runs_.emplace_back(Tracks{run_name_});
  }
  return *tracks;
}

std::string Collector::add_point(const Row& row, size_t index, Track& track) {
  const Key* key = row_keys_[index];
  if (track.step_key == nullptr) track.step_key = step_key_of(row);
  const size_t place = std::ranges::find(row_keys_, track.step_key) - row_keys_.begin();
  const bool has_step = place < row.entries.size() && is_given(row.entries[place]);
  const double step = has_step ? row.entries[place].number : no_value;
  if (step >= 0 && step <= largest_step && step == std::floor(step)) {
    const Point point = {static_cast<int64_t>(step), row.entries[index].number};
    if (key != metric_) {
      track.series.add_thinly(point);
    } else if (++points_ <= most_points) {
      track.series.add(point);
    } else {
      throw InputError("a log may have at most ", most_points, " values of ", key->name);
    }
    return {};
  }
  if (!key->fault.empty()) return {};
  if (has_step) {
    return detail::concat(track.step_key->name, " is ", as_written(row.entries[place]),
                          ", but a step must be a whole number from 0 to 2^52; --step-key names another");
  }
  if (track.step_key != nullptr) return detail::concat("the row has ", key->name, " but no ", track.step_key->name);
  std::vector<std::string_view> names;
  names.reserve(row.entries.size());
  for (const Entry& entry : row.entries) names.push_back(entry.key);
  return detail::concat("the row has ", key->name, " but no ", options_.step_key.empty() ? "step" : options_.step_key,
                        "; name the step with --step-key, from: ", listing(names));
}

void Collector::restart(const Source& source, int64_t step) {
  const auto found = runs_by_name_.find(source.name);
  if (found == runs_by_name_.end() || options_.restarts == Restarts::append || options_.restarts == Restarts::sort)
    return;
  for (auto& [key, track] : found->second->by_key) track.series.restart_at(step);
}

void Collector::check_choice(const std::string& subject) const {
  if (metric_ == nullptr) {
    throw InputError(subject, " has no value of ", options_.metric, "; its keys are: ", listing(keys_of(keys_)));
  }
  std::vector<std::string_view> choices;
  for (const Key* key : metrics_) {
    if (key->role.as_metric == metric_->role.as_metric) choices.push_back(key->name);
  }
  if (choices.size() > 1 || metric_->role.as_metric == Fit::some_metric) {
    const std::string advice = detail::concat(subject, " has no ", options_.metric,
                                              " by that name; choose with --metric from: ", listing(choices));
    if (wanted_ == Wanted::one_metric) throw InputError(advice);
    warn_(detail::concat(advice, ". The report leads with ", metric_->name));
  }
  if (!metric_->fault.empty()) throw InputError(metric_->fault);

  const auto names_runs = std::ranges::count_if(keys_, [](const auto& key) { return key.second.role.as_run == 0; });
  if (!options_.run_key.empty() && options_.run_key != "none" &&
      names_runs <= std::ranges::count(options_.run_key, ',')) {
    throw InputError("--run-key is ", options_.run_key, ", but the keys of ", subject,
                     " are: ", listing(keys_of(keys_)));
  }
}

Overview Collector::finish_run(Tracks& tracks, const std::string& subject) {
  Track& main = tracks.by_key[metric_];
  Overview overview = {{tracks.name, main.series.take_curve(std::string(metric_->name), options_.restarts)}, {}};
  const Repairs& repairs = main.series.repairs();
  for (const std::string& warning : warnings_of(repairs, options_.restarts, overview.run.curve.steps.size())) {
    warn_(detail::concat(runs_.size() > 1 ? tracks.name : subject, ": ", warning));
  }
  // A learning rate or a norm shows less well than the metric does whether training went on.
  Restarts restarts = options_.restarts;
  if (repairs.resets.count > 0 && repairs.restarts.count == 0) restarts = Restarts::append;
  if (repairs.resets.count == 0 && repairs.restarts.count > 0) restarts = Restarts::discard;
  for (const Key* key : metrics_) {
    const auto found = key->is_kept && key != metric_ ? tracks.by_key.find(key) : tracks.by_key.end();
    if (found == tracks.by_key.end() || found->second.step_key != main.step_key) continue;
    Curve curve = found->second.series.take_curve(std::string(key->name), restarts);
    const size_t points = curve.steps.size() + found->second.series.thinned();
    if (!curve.steps.empty()) overview.others.push_back({std::move(curve), points});
  }
  return overview;
}

std::vector<Overview> Collector::finish(const std::string& subject) {
  check_choice(subject);
  std::vector<Overview> overviews;
  for (Tracks& tracks : runs_) {
    Overview overview = finish_run(tracks, subject);
    if (!overview.run.curve.steps.empty()) overviews.push_back(std::move(overview));
  }
  if (overviews.empty()) throw InputError(subject, " has no value of ", metric_->name, " since its last restart");
  if (const auto unseen = std::ranges::count(metrics_, false, &Key::is_kept);
      wanted_ == Wanted::overview && unseen > 0) {
    warn_(
        detail::concat("the report leaves out the last ", unseen, " metrics of ", subject, "; --metric shows any one"));
  }
  return overviews;
}

}  // namespace abrupt::logs

#include "curves/logs/collector.hpp"

#include <algorithm>
#include <locale>
#include <map>
#include <set>

#include "core/names.hpp"
#include "curves/logs/choice.hpp"

namespace abrupt::logs {
namespace {

constexpr size_t most_keys = 100'000;
constexpr size_t most_runs = 10'000;
constexpr int64_t most_points = 100'000'000;
constexpr int64_t points_to_lead = 1000;  // after which a key is surely a curve, and no setting
constexpr size_t most_shown = 40;         // metrics of an overview, beside those that may be the one asked for

/// A name without its case, its accents in either Unicode form, its spaces and a closing full stop.
std::string loose_spelling(std::string_view name) {
  std::string loose;
  for (const unsigned char byte : name) {
    const bool begins_combining_accent = byte == 0xCC || byte == 0xCD;
    if (begins_combining_accent && !loose.empty()) loose.pop_back();
    if (byte < 0x80 && byte != ' ') loose += std::tolower(static_cast<char>(byte), std::locale::classic());
  }
  if (loose.ends_with('.')) loose.pop_back();
  return loose;
}

/// A row or two under almost the name of a longer run may well be rows of that run.
void require_no_misspelt_run(const std::vector<Overview>& overviews, const std::string& subject) {
  constexpr size_t most_stray_rows = 2;
  std::map<std::string, std::string> longer_runs;
  for (const Overview& overview : overviews) {
    const LoggedRun& run = overview.run;
    if (run.curve.steps.size() > most_stray_rows) longer_runs[loose_spelling(run.name)] = run.name;
  }
  for (const Overview& overview : overviews) {
    const LoggedRun& run = overview.run;
    const auto twin = longer_runs.find(loose_spelling(run.name));
    if (run.curve.steps.size() > most_stray_rows || twin == longer_runs.end() || twin->first.empty()) continue;
    throw InputError(subject, ": the run \"", run.name, "\" at step ", run.curve.steps.front(),
                     " may be a misspelling of \"", twin->second, "\"; give them one name, or names that differ more");
  }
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
    if (key.role.as_metric == Fit::none) continue;
    if (!is_given(entry)) {
      if ((key.is_whole || key.role.as_metric == Fit::exact) && is_not_finite(entry))
        tracks_of(source, row).by_key[&key].add_not_finite({row, row_keys_});
      continue;
    }
    // A printed entry is text only if it is a number that can be read in two ways.
    if (!entry.is_text || !row.kind.empty()) consider(key, entry.number);
    std::string fault;
    if (entry.is_text) {
      if (!key.fault.empty()) continue;
      const bool has_comma =
          entry.text.find(',') != std::string_view::npos && entry.text.find(", ") == std::string_view::npos;
      fault = detail::concat(key.name, " is ", as_written(entry), ", but must be a number",
                             has_comma          ? std::string("; ") + ask_for_decimal
                             : row.kind.empty() ? ""
                                                : "; name the one that is meant with --pattern");
    } else if (key.is_kept) {
      if (tracks == nullptr) tracks = &tracks_of(source, row);
      fault = tracks->by_key[&key].add({row, row_keys_}, index, options_);
    }
    if (fault.empty() || !key.fault.empty()) continue;
    key.fault = detail::concat(source.path, row.line > 0 ? ", line " + std::to_string(row.line) : "", ": ", fault);
    if (key.role.as_metric == Fit::exact && row.kind.empty()) throw InputError(key.fault);
  }
}

void Collector::look_up_keys(const Row& row) {
  row_keys_.resize(row.entries.size());
  for (size_t index = 0; index < row.entries.size(); ++index) {
    const std::string_view name = row.entries[index].key;
    Key*& key = row_keys_[index];
    const bool is_as_before = key != nullptr && key->name == name && key->kind == row.kind;
    if (!is_as_before) key = key_for(name, row.kind);
  }
}

Key* Collector::key_for(std::string_view name, std::string_view kind) {
  ((key_name_ = kind) += '\n') += name;
  if (const auto found = keys_by_name_.find(key_name_); found != keys_by_name_.end()) return found->second;
  Key key = {std::string(name), std::string(kind), role_of(name, options_)};
  if (!kind.empty() && plain_spelling(key.kind + key.name) == plain_spelling(options_.metric))
    key.role.as_metric = Fit::exact;
  if (keys_.size() >= most_keys && !kind.empty() && key.role.as_metric == Fit::some_metric) {
    return key_for({}, {});  // printed prose has no end of labels
  }
  if (keys_.size() >= most_keys * (kind.empty() && !name.empty() ? 1 : 2)) {
    throw InputError("a log may have at most ", most_keys, " different keys");
  }
  if (name.empty()) key.role = {};
  // Of a printed line's numbers, only its counters are steps. `batch 0.3` is a time.
  if (!kind.empty() && options_.step_key.empty() && name != "step" && name != "epoch") key.role.as_step = Role::never;
  return keys_by_name_[key_name_] = &keys_.emplace_back(std::move(key));
}

void Collector::consider(Key& key, double value) {
  if (key.points++ == 0) {
    key.first_value = value;
    const Fit fit = key.role.as_metric;
    const bool takes_any = wanted_ == Wanted::overview && options_.metric == "loss" && metrics_.empty();
    const bool may_lead = leader_ == nullptr || fit < leader_->role.as_metric || key.name == leader_->name;
    key.is_whole = takes_any || (fit <= Fit::akin && may_lead);
    key.is_kept = key.is_whole || (wanted_ == Wanted::overview && ++shown_ <= most_shown);
    metrics_.push_back(&key);
  }
  key.varies |= value != key.first_value;
  if (!key.is_whole) return;
  if (key.points == points_to_lead) lead_with(key);
  if (key.points > most_points) throw InputError("a log may have at most ", most_points, " values of ", key.name);
}

/// Keys with other names that fit no better can no longer be chosen without a refusal.
void Collector::lead_with(const Key& leader) {
  leader_ = &leader;
  for (Key* key : metrics_) {
    if (!key->is_whole || key->name == leader.name || key->role.as_metric < leader.role.as_metric) continue;
    key->is_whole = false;
    key->is_kept = wanted_ == Wanted::overview;
  }
}

Collector::Tracks& Collector::tracks_of(const Source& source, const Row& row) {
  run_name_ = trimmed(row.run);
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
  if (last_run_ != nullptr && last_run_->name == run_name_) return *last_run_;
  Tracks*& tracks = runs_by_name_[run_name_];
  if (tracks == nullptr) {
    if (runs_.size() == most_runs) {
      throw InputError(source.path, " has more than the limit of ", most_runs, " runs, such as ", run_name_,
                       "; if it is one run, use --run-key none");
    }
    tracks = &runs_.emplace_back(Tracks{run_name_});
  }
  return *(last_run_ = tracks);
}

void Collector::restart(const Source& source, int64_t step) {
  const auto found = runs_by_name_.find(source.name);
  if (found == runs_by_name_.end() || options_.restarts > Restarts::discard) return;
  for (auto& [key, track] : found->second->by_key) track.series.restart_at(step);
}

const Key& Collector::choose_metric(const std::string& subject, const std::string& advice) const {
  std::set<std::string> names;
  for (const Key& key : keys_) names.insert(key.name);
  const std::string keys = listing(std::vector(names.begin(), names.end()));
  std::vector<const Key*> fits = best_fits(metrics_);
  const auto leader = std::ranges::find(fits, true, &Key::is_whole);
  if (leader == fits.end()) {
    const char* why = names.contains(options_.metric) ? "; that key is blank, NaN or infinite in every row"
                      : names.empty()                 ? "; it has no row"
                                                      : "; name the curve with --metric";
    throw InputError(subject, " has no value of ", options_.metric, "; its keys are: ", keys,
                     advice.empty() ? why : advice);
  }
  const Key& metric = **leader;
  if (fits.size() == 1 && options_.metric == "loss" && metric.role.as_metric <= Fit::akin) {
    for (const Key* rival : rivals_of(metric, metrics_)) fits.push_back(rival);
  }
  if (fits.size() > 1 || metric.role.as_metric == Fit::some_metric) {
    std::vector<std::string> choices;
    choices.reserve(fits.size());
    for (const Key* key : fits) {
      choices.push_back(metric.role.as_metric > Fit::akin ? key->name
                        : key->name == options_.metric    ? key->kind + key->name
                                                          : distinct_name(*key, metrics_));
    }
    const bool has_other_curve = fits.back()->role.as_metric > Fit::akin;
    const std::string choice = detail::concat(subject,
                                              metric.role.as_metric > Fit::akin ? " has no "
                                              : has_other_curve                 ? " has no training "
                                                                                : " has more than one ",
                                              options_.metric, "; choose with --metric from: ", listing(choices));
    if (wanted_ == Wanted::one_metric) throw InputError(choice);
    warn_(detail::concat(choice, ". The report leads with ", metric.name));
  }
  if (!metric.fault.empty()) throw InputError(metric.fault, advice);

  const auto names_run = [&](const std::string& name) { return role_of(name, options_).as_run == 0; };
  if (!options_.run_key.empty() && options_.run_key != "none" &&
      std::ranges::count_if(names, names_run) <= std::ranges::count(options_.run_key, ',')) {
    throw InputError("--run-key is ", options_.run_key, ", but the keys of ", subject, " are: ", keys);
  }
  return metric;
}

std::vector<Overview> Collector::finish_run(Tracks& tracks, const Key& metric, const std::string& name,
                                            const std::string& advice) {
  Track& main = tracks.by_key[&metric];
  if (const std::string why = main.why_no_steps(); !why.empty()) throw InputError(why, advice);
  main.settle_steps();
  if (main.clock().empty() && main.rows() > 0 && options_.step_key.empty()) {
    warn_(detail::concat(name, " has no step for each value of ", metric.name, ", so they are numbered from 0"));
  }
  const bool is_printed = !metric.kind.empty();
  const Meaning meaning = meaning_of_returns(main.series.points(), options_.restarts, is_printed);
  std::vector<Series::Part> parts = main.series.take_runs(distinct_name(metric, metrics_), meaning);
  if (parts.size() > most_runs)
    throw InputError("the step goes back more often than the limit of ", most_runs, " runs");
  std::vector<Overview> overviews;
  for (auto& [curve, repairs] : parts) {
    // A job's ranks may share a step, but an epoch's lines are as likely to be of its batches or its splits.
    const bool shares_epochs = is_printed && (main.clock() == "epoch" || metric.kind == "count ") &&
                               replaced_many(repairs, curve.steps.size());
    if (options_.run_key != "none" && options_.restarts == Restarts::automatic &&
        (shares_epochs || lost_other_curve(repairs, curve))) {
      throw InputError(
          repairs.replaced, " rows have the step of another row and a different ", metric.name,
          ". Name what tells the curves apart with --run-key, or let the later row count with --run-key none",
          shares_epochs ? ". --step-key none numbers the rows" : "", advice);
    }
    const std::string suffix = parts.size() > 1 ? "#" + std::to_string(overviews.size() + 1) : "";
    for (const std::string& warning : warnings_of(repairs, options_.restarts, curve.steps.size())) {
      warn_(detail::concat(name, suffix, ": ", warning));
    }
    overviews.push_back({{tracks.name + suffix, std::move(curve)}, {}});
  }
  if (const Curve& last = overviews.back().run.curve; !last.steps.empty() && main.steps_to_divergence() > 0) {
    overviews.back().not_finite = {.metric = last.metric,
                                   .step = last.steps.back() + main.steps_to_divergence(),
                                   .before = last.values.back(),
                                   .after = no_value};
  }
  if (wanted_ == Wanted::overview) add_others(tracks, metric, meaning, overviews);
  return overviews;
}

/// A learning rate or a norm shows less well than the metric does why the step went back, so they follow the metric.
void Collector::add_others(Tracks& tracks, const Key& metric, Meaning meaning, std::vector<Overview>& overviews) {
  const Track& main = tracks.by_key[&metric];
  for (const Key* key : metrics_) {
    const auto found = key != &metric ? tracks.by_key.find(key) : tracks.by_key.end();
    if (found == tracks.by_key.end()) continue;
    Track& track = found->second;
    const bool is_setting = !key->kind.empty() && key->points == 1 && !names_loss(key->name);
    if (is_setting || !track.why_no_steps().empty()) continue;
    track.settle_steps();
    if (track.clock() != main.clock() || (main.clock().empty() && track.rows() != main.rows())) continue;
    std::vector<Series::Part> parts = track.series.take_runs(distinct_name(*key, metrics_), meaning);
    for (size_t index = 0; parts.size() == overviews.size() && index < parts.size(); ++index) {
      const size_t points = parts[index].curve.steps.size() + track.series.thinned() / parts.size();
      if (!parts[index].curve.steps.empty()) overviews[index].others.push_back({std::move(parts[index].curve), points});
    }
  }
}

std::vector<Overview> Collector::finish(const std::string& subject, const std::string& advice) {
  const Key& metric = choose_metric(subject, advice);
  if (const Key* other = outnumbered_curve(metric, metrics_);
      other != nullptr && wanted_ == Wanted::one_metric && other->role.as_metric == metric.role.as_metric) {
    warn_(detail::concat(subject, " has ", other->points, " more values of ", metric.name,
                         " in lines of another kind, which --metric '", other->kind, other->name, "' reads"));
  }
  std::vector<Overview> overviews;
  for (Tracks& tracks : runs_) {
    const std::string& name = runs_.size() > 1 ? tracks.name : subject;
    if (tracks.by_key[&metric].is_never_finite())
      warn_(detail::concat(name, " is left out: its ", metric.name, " is NaN or infinite in every row"));
    for (Overview& overview : naming(name, [&] { return finish_run(tracks, metric, name, advice); })) {
      if (!overview.run.curve.steps.empty()) overviews.push_back(std::move(overview));
    }
  }
  if (overviews.empty()) throw InputError(subject, " has no value of ", metric.name, " since its last restart");
  require_no_misspelt_run(overviews, subject);
  const auto is_left_out = [](const Key* key) { return !key->is_kept && (key->kind.empty() || key->points > 1); };
  if (const auto unseen = std::ranges::count_if(metrics_, is_left_out); wanted_ == Wanted::overview && unseen > 0) {
    warn_(
        detail::concat("the report leaves out the last ", unseen, " metrics of ", subject, "; --metric shows any one"));
  }
  return overviews;
}

}  // namespace abrupt::logs

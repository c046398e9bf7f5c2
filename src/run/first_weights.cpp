#include "run/first_weights.hpp"

#include "config/parts.hpp"
#include "core/names.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "run/built_in_parts.hpp"
#include "run/checkpoint.hpp"
#include "run/layout.hpp"
#include "run/origin.hpp"
#include "run/record.hpp"

namespace abrupt {
namespace {

Json seed_record(const Experiment& experiment) {
  return {{"init_seed", experiment.init_seed.value_or(experiment.seed)}};
}

void verify(const std::filesystem::path& file, const Json& checksum) {
  if (file_crc32c(file) != checksum) throw InputError(file, " fails its checksum");
}

}  // namespace

FirstWeights::FirstWeights(const Experiment& experiment, const Warn& warn) : record_(seed_record(experiment)) {
  if (!experiment.train.start_from) return;
  const StartFrom& start = *experiment.train.start_from;
  const std::vector<std::string> selectors = start.components.value_or(experiment.train.freeze);
  naming("train.start_from", [&] {
    const Run donor(start.run, {}, warn);
    if (donor.origin() == Origin::quantized)
      throw InputError(donor.folder(), " is quantized, so it has no weights to train on");
    const int64_t step = start.step ? *start.step : donor.last_checkpoint();
    run_folder::require_checkpoint(donor.folder(), donor.checkpoints(), step);
    const Checkpoint checkpoint(donor.folder(), step);
    if (start.step) checkpoint.verify(Checkpoint::Part::weights);

    const SafetensorsFile& weights = donor_.emplace(checkpoint.open_weights());
    const auto architecture = make_architecture(experiment, make_task(experiment)->info().dimensions);
    Json slices;  // of the parameters from which only some heads are taken
    for (const auto& [parameter, shape] : architecture->parameters()) {
      const Selection selection = selection_of(selectors, parameter);
      if (!selection.any()) continue;
      taken_.push_back(parameter.name);
      if (!selection.all()) slices[parameter.name] = selection.slices;
      const at::IntArrayRef stored = weights.entry(parameter.name).shape;
      if (stored.equals(shape)) continue;
      throw InputError(parameter.name, " is ", stored, " in ", donor.folder(), ", but this model needs ",
                       at::IntArrayRef(shape));
    }
    if (taken_.empty()) return;
    record_["taken"] = {{"run", canonical(donor.folder()).string()}, {"step", step}, {"components", selectors}};
    if (!slices.is_null()) record_["taken"]["head_slices"] = slices;
    // A norm's running statistics go with its weights.
    for (const std::string& name : keys_of(architecture->stored_buffers())) {
      const auto is_of_module = [&](const std::string& taken) {
        return taken.starts_with(name.substr(0, name.rfind('.') + 1));
      };
      if (std::ranges::count(weights.names(), name) > 0 && std::ranges::any_of(taken_, is_of_module))
        taken_.push_back(name);
    }
  });
  if (taken_.empty() && warn) {
    warn(R"(train.start_from takes nothing: freeze some parts, or name its components (["*"] for all))");
  }
}

FirstWeights::FirstWeights(const Experiment& experiment, std::shared_ptr<const ImportedWeights> imported)
    : record_(seed_record(experiment)), imported_(std::move(imported)) {
  record_["imported"]["folder"] = canonical(imported_->path()).string();
}

FirstWeights::FirstWeights(const Run& run) : record_(read_record(run.folder()).first_weights) {
  if (run.origin() == Origin::recorded) require_trained_here(run);
  if (const auto copy = imported_copy(run)) imported_ = built_in_parts().open_imported(*copy);
  if (!record_.contains("taken")) return;
  const SafetensorsFile& file = donor_.emplace(run.folder() / run_folder::taken_weights);
  verify(file.path(), record_["taken"].at("crc32c"));
  taken_ = file.names();
}

void FirstWeights::fill(Model& model) const {
  const uint64_t seed = record_.at("init_seed");
  if (imported_ && !donor_) return imported_->fill(model, seed);
  model.initialize(seed);
  if (!donor_) return;
  const Json slices = record_.value("/taken/head_slices"_json_pointer, Json::object());
  const Weights tensors = model.stored_tensors();
  for (const std::string& name : taken_) {
    const at::Tensor value = tensors.at(name).detach();
    if (slices.contains(name)) {
      const at::Tensor is_taken = Selection{slices[name].get<std::vector<bool>>()}.mask(model.parameter(name));
      value.copy_(donor_->read(name).to(value.device()).where(is_taken, value));
    } else {
      donor_->read_into(name, value);
    }
  }
  for (const Parameter& parameter : model.parameters()) model.architecture().constrain(parameter);
}

bool FirstWeights::differ_from_taken(const std::filesystem::path& folder) const {
  if (!donor_ || !exists(folder / run_folder::taken_weights)) return false;
  const SafetensorsFile& donor = *donor_;
  const SafetensorsFile stored(folder / run_folder::taken_weights);
  return !std::ranges::all_of(taken_, [&](const std::string& name) { return stored.holds(name, donor.read(name)); });
}

Json FirstWeights::store(const std::filesystem::path& folder) const {
  Json record = record_;
  if (imported_) {
    Staged staged(folder / run_folder::imported, Staged::Kind::folder);
    create_folder(staged.path());
    for (const std::string& file : imported_->files()) {
      write_copy(imported_->path() / file, staged.path() / file);
      record["imported"]["crc32c"][file] = file_crc32c(staged.path() / file);
    }
    staged.commit();
  }
  if (!replacement_.empty()) {
    record["taken"]["crc32c"] = write_safetensors(folder / run_folder::taken_weights, replacement_);
    record["taken"].erase("head_slices");
  } else if (donor_ && !taken_.empty()) {
    LazyTensors taken;
    for (const std::string& name : taken_) taken[name] = donor_->read_lazily(name);
    record["taken"]["crc32c"] = write_lazy_safetensors(folder / run_folder::taken_weights, taken);
  }
  return record;
}

std::optional<std::filesystem::path> imported_copy(const Run& run) {
  if (run.origin() != Origin::imported && run.origin() != Origin::series) return std::nullopt;
  const Json imported = read_record(run.folder()).first_weights.at("imported");
  std::filesystem::path copy = run.folder() / run_folder::imported;
  for (const auto& [file, checksum] : imported.at("crc32c").items()) verify(copy / file, checksum);
  return copy;
}

void check_start_from(const Experiment& experiment, const std::vector<std::filesystem::path>& earlier_runs) {
  const FirstWeights now(experiment, Warn());
  for (const std::filesystem::path& run : earlier_runs) {
    if (!now.differ_from_taken(run)) continue;
    throw InputError("the weights of train.start_from have changed since ", run,
                     " took them; restore the run that they come from, or sweep into a new folder");
  }
}

}  // namespace abrupt

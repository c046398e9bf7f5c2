#include "run/checkpoint.hpp"

#include <algorithm>
#include <ranges>

#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"
#include "run/layout.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr const char* weights_file = "weights.safetensors";
constexpr const char* optimizer_file = "optimizer.safetensors";
// The clock's reading is kept out of the tensors' files, so that equal runs have equal ones.
constexpr const char* counters_file = "checkpoint.json";

/// Over the numbers' bits, since two JSON writers may spell one number differently.
uint32_t checksum(const Counters& counters) {
  static_assert(sizeof counters == 32, "counters have no padding, and their layout is part of the stored format");
  return crc32c({reinterpret_cast<const char*>(&counters), sizeof counters});
}

Json rows_to_json(const RowsDigest& rows) {
  return {{"end_step", rows.end_step},
          {"crc32c", rows.checksum},
          {"stop_row", rows.stop_row ? Json(*rows.stop_row) : Json()}};
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& run, int64_t step)
    : folder_(run / run_folder::checkpoints / run_folder::step_name(step)), step_(step) {}

std::vector<int64_t> Checkpoint::steps_in(const fs::path& run) {
  std::vector<int64_t> steps;
  if (!is_directory(run / run_folder::checkpoints)) return steps;
  for (const auto& entry : fs::directory_iterator(run / run_folder::checkpoints)) {
    const std::string name = entry.path().filename();
    if (name.size() == run_folder::step_digits && name.find_first_not_of("0123456789") == std::string::npos) {
      steps.push_back(std::stoll(name));
    }
  }
  std::ranges::sort(steps);
  return steps;
}

std::optional<int64_t> Checkpoint::last_whole(const fs::path& run, const Warn& warn, int64_t earliest) {
  const std::vector<int64_t> steps = steps_in(run);
  for (const int64_t step : std::views::reverse(steps)) {
    if (step < earliest) break;
    try {
      Checkpoint(run, step).verify(Part::weights);
      return step;
    } catch (const InputError& damage) {
      if (warn) warn(std::string(damage.what()) + "; passing over it");
    }
  }
  return std::nullopt;
}

void Checkpoint::write(const Counters& counters, const NamedTensors& weights, const NamedTensors& optimizer,
                       const Provenance& provenance) const {
  Staged staged(folder_, Staged::Kind::folder);
  const Json checksums = {{"numbers", checksum(counters)},
                          {weights_file, write_safetensors(staged.path() / weights_file, weights)},
                          {optimizer_file, write_safetensors(staged.path() / optimizer_file, optimizer)}};
  Json stored = {{"step", counters.step},
                 {"seconds", counters.seconds},
                 {"train_loss_sum", counters.loss_sum},
                 {"train_loss_count", counters.loss_count},
                 {"crc32c", checksums}};
  if (provenance.seeds) stored["seeds"] = {{"init", provenance.seeds->init}, {"data", provenance.seeds->data}};
  if (provenance.rows) stored["rows"] = rows_to_json(*provenance.rows);
  write_json(staged.path() / counters_file, stored);
  fs::remove_all(folder_);  // one that resuming had to pass over
  staged.commit();
}

Provenance Checkpoint::provenance() const {
  try {
    Json stored = read_json(folder_ / counters_file);
    Provenance provenance;
    if (const Json& seeds = stored["seeds"]; !seeds.is_null()) provenance.seeds = {seeds.at("init"), seeds.at("data")};
    if (const Json& rows = stored["rows"]; !rows.is_null()) {
      provenance.rows = {rows.at("end_step"), rows.at("crc32c")};
      if (!rows.at("stop_row").is_null()) provenance.rows->stop_row = rows.at("stop_row").get<uint32_t>();
    }
    return provenance;
  } catch (const std::exception&) {
    return {};  // `verify` tells of damage
  }
}

void Checkpoint::set_rows(const RowsDigest& rows) const {
  Json stored = read_json(folder_ / counters_file);
  stored["rows"] = rows_to_json(rows);
  write_json(folder_ / counters_file, stored);
}

std::optional<std::string> Checkpoint::foreign_to(const Record& record) const {
  const std::optional<Seeds> own = provenance().seeds;
  if (!own) return std::nullopt;
  const Json& config = record.config_from(step_ - 1);
  const auto seed = [&](const char* key) { return config.at(config.at(key).is_null() ? "seed" : key).get<uint64_t>(); };
  if (own->init == seed("init_seed") && (own->data == seed("data_seed") || step_ == 0)) return std::nullopt;
  return detail::concat("the checkpoint ", folder_, " is from another run: its seeds of weights and data are ",
                        own->init, " and ", own->data, ", and this run's are ", seed("init_seed"), " and ",
                        seed("data_seed"));
}

Counters Checkpoint::verify(Part part) const {
  try {
    const Json stored = read_json(folder_ / counters_file);
    const Json& checksums = stored.at("crc32c");
    const Counters counters = {stored.at("step"), stored.at("seconds"), stored.at("train_loss_sum"),
                               stored.at("train_loss_count")};
    if (checksum(counters) != checksums.at("numbers")) throw Error(counters_file, " fails its checksum");
    if (counters.step != step_) throw Error("it holds step ", counters.step);
    const auto check = [&](const char* file) {
      if (!exists(folder_ / file)) throw Error("it has no ", file);
      if (file_crc32c(folder_ / file) != checksums.at(file)) throw Error(file, " fails its checksum");
    };
    check(weights_file);
    if (part == Part::everything) check(optimizer_file);
    return counters;
  } catch (const std::exception& cause) {
    throw InputError("the checkpoint ", folder_, " is not whole: ", cause.what());
  }
}

bool Checkpoint::is_whole(Part part) const {
  if (!exists(folder_)) return false;
  try {
    verify(part);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

SafetensorsFile Checkpoint::open_weights() const { return SafetensorsFile(folder_ / weights_file); }

bool Checkpoint::holds(const NamedTensors& weights) const {
  const SafetensorsFile file = open_weights();
  return std::ranges::all_of(weights, [&](const auto& entry) { return file.holds(entry.first, entry.second); });
}

void Checkpoint::read_optimizer(const NamedTensors& optimizer) const {
  SafetensorsFile(folder_ / optimizer_file).read_into(optimizer);
}

void Checkpoint::remove_optimizer() const { fs::remove(folder_ / optimizer_file); }

void Checkpoint::copy_to(const fs::path& run, Part part) const {
  Staged staged(Checkpoint(run, step_).folder_, Staged::Kind::folder);
  create_folder(staged.path());
  for (const char* file : {counters_file, weights_file, optimizer_file}) {
    if ((file == optimizer_file && part == Part::weights) || !exists(folder_ / file)) continue;
    write_copy(folder_ / file, staged.path() / file);
  }
  staged.commit();
}

void Checkpoint::move_to(const fs::path& run) const { fs::rename(folder_, Checkpoint(run, step_).folder_); }

}  // namespace abrupt

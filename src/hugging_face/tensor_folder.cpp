#include "hugging_face/tensor_folder.hpp"

#include "core/names.hpp"
#include "io/json_files.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

constexpr const char* index_file = "model.safetensors.index.json";

}  // namespace

TensorFolder::TensorFolder(fs::path folder) : folder_(std::move(folder)) {
  if (const auto lack = lack_in(folder_)) throw InputError(*lack);
  exists(folder_ / single_file) ? add_file(single_file) : add_shards();
}

std::optional<std::string> TensorFolder::lack_in(const fs::path& folder) {
  if (exists(folder / single_file) || exists(folder / index_file)) return std::nullopt;
  if (exists(folder / "pytorch_model.bin") || exists(folder / "pytorch_model.bin.index.json")) {
    return detail::concat(folder,
                          " has its weights only as pytorch_model.bin, a Python pickle; the Python package reads it, "
                          "with abrupt.import_hugging_face");
  }
  return detail::concat(folder, " has neither ", single_file, " nor ", index_file,
                        "; Hugging Face's save_pretrained writes them for a model in another format");
}

std::vector<std::string> TensorFolder::names() const { return keys_of(file_by_name_); }

void TensorFolder::add_file(const std::string& file) {
  const auto [opened, is_new] = open_.try_emplace(file, folder_ / file);
  if (!is_new) return;
  files_.push_back(file);
  for (const std::string& name : opened->second.names()) {
    if (!file_by_name_.emplace(name, file).second) {
      throw InputError(folder_ / file, " holds ", name, ", and so does ", file_by_name_.at(name));
    }
  }
}

void TensorFolder::add_shards() {
  const fs::path path = folder_ / index_file;
  const Json index = read_json(path);
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    throw InputError(path, " lacks the object weight_map");
  }
  files_.emplace_back(index_file);
  for (const auto& [name, shard] : index["weight_map"].items()) {
    const std::string file = shard.is_string() ? shard.get<std::string>() : "";
    if (!file.ends_with(".safetensors") || fs::path(file).has_parent_path()) {
      throw InputError(path, " places ", name, " in ", shard, ", which is not a safetensors file beside it");
    }
    add_file(file);
    if (!contains(name)) throw InputError(folder_ / file, " lacks ", name, ", which ", index_file, " places there");
  }
}

}  // namespace abrupt

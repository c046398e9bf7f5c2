#include "abrupt/hugging_face/export.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/names.hpp"
#include "hugging_face/folder.hpp"
#include "io/files.hpp"
#include "io/json_files.hpp"

namespace abrupt {
namespace fs = std::filesystem;
namespace {

/// What is passed on to an export as it is.
constexpr std::array companions = {"generation_config.json",
                                   "tokenizer.json",
                                   "tokenizer_config.json",
                                   "tokenizer.model",
                                   "added_tokens.json",
                                   "special_tokens_map.json",
                                   "chat_template.jinja",
                                   "merges.txt",
                                   "vocab.json",
                                   "vocab.txt"};

/// Of BERT's token types the model has only the first.
bool is_token_types(const StoredTensor& tensor) { return tensor.parts.front().parameter.name == "type_embed.weight"; }

bool is_of_head(const StoredTensor& tensor) { return tensor.parts.front().parameter.name.starts_with("readout"); }

/// Undefined if the model lacks it.
at::Tensor own_value(const PlannedParameter& planned, const Model& model) {
  const auto own = std::ranges::find(model.parameters(), planned.parameter.name, &Parameter::name);
  return own != model.parameters().end() ? own->value.detach() : at::Tensor();
}

/// A table or a readout that the model lacks is its tokens' embeddings. All else that it lacks is zero, where Hugging
/// Face would fill it at random.
at::Tensor joined(const StoredTensor& tensor, const Model& model) {
  std::vector<at::Tensor> parts;
  for (const PlannedParameter& planned : tensor.parts) {
    at::Tensor value = own_value(planned, model);
    if (!value.defined()) {
      const bool is_zero = planned.parameter.role == Role::vector || is_token_types(tensor);
      value = is_zero ? at::zeros(planned.shape, model.compute().device) : model.token_embeddings().detach();
    }
    parts.push_back(value.unflatten(0, {tensor.rounds, -1}));
  }
  const at::Tensor whole = (parts.size() == 1 ? parts.front() : at::cat(parts, 1)).flatten(0, 1);
  return tensor.transposed ? whole.t() : whole;
}

LazyTensor joined_lazily(const StoredTensor& tensor, const Model& model) {
  return {at::kFloat, tensor.shape(), [&] { return joined(tensor, model); }};
}

/// A tensor's name without what `torch.compile` puts into it, and what DistributedDataParallel puts in front.
std::string unwrapped(std::string name) {
  constexpr std::string_view compiled = "_orig_mod.", parallel = "module.";
  for (size_t start = 0; (start = name.find(compiled)) != std::string::npos;) name.erase(start, compiled.size());
  return name.starts_with(parallel) ? name.substr(parallel.size()) : name;
}

/// Files of a bare model leave out the base, old ones of BERT have other words for a norm's tensors, and some of
/// GPT-NeoX name its head as the other families do.
std::vector<std::string> spellings(const std::string& name, const std::string& base) {
  std::vector<std::string> all = {name};
  const std::string module = name.substr(0, name.rfind('.'));
  if (module.ends_with("LayerNorm")) all.push_back(module + (name.ends_with(".bias") ? ".beta" : ".gamma"));
  if (name == "embed_out.weight") all.emplace_back("lm_head.weight");
  if (!name.starts_with(base)) return all;
  for (size_t i = 0, count = all.size(); i < count; ++i) all.push_back(all[i].substr(base.size()));
  return all;
}

void write_folder(const fs::path& folder, const Json& config, const LazyTensors& tensors,
                  const std::vector<fs::path>& copied = {}) {
  if (exists(folder) && !(is_directory(folder) && is_empty(folder))) {
    throw InputError(folder, " is there already; an export needs a new or empty folder");
  }
  Staged staged(folder, Staged::Kind::folder);
  write_json(staged.path() / HuggingFaceFolder::config_file, config);
  write_lazy_safetensors(staged.path() / TensorFolder::single_file, tensors);
  for (const fs::path& file : copied) write_copy(file, staged.path() / file.filename());
  staged.commit();
}

std::vector<fs::path> companions_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const char* name : companions) {
    if (is_regular_file(folder / name)) files.push_back(folder / name);
  }
  return files;
}

void require_bare(const Model& model) {
  if (model.permanent_hooks().empty()) return;
  throw InputError(
      "the model was trained under interventions, which a Hugging Face folder cannot hold; to export the "
      "weights without them, ask for the bare model (--bare)");
}

/// Gives an imported config the depth of a model that has grown since, and says whether it had another.
bool update_depth(Json& config, int64_t layers) {
  const char* key = config.contains("n_layer") ? "n_layer" : "num_hidden_layers";
  if (config.value(key, layers) == layers) return false;
  config[key] = layers;
  // Every block is of one type, or the import would have been refused.
  if (config.value("layer_types", Json()).is_array()) config["layer_types"] = Json(layers, config["layer_types"][0]);
  return true;
}

}  // namespace

void export_hugging_face(const Model& model, const fs::path& folder) {
  require_bare(model);
  if (model.architecture().weight_layout() == nullptr)
    throw InputError("only the built-in transformer can be exported to Hugging Face, and not once it is quantized");
  const HuggingFaceArchitecture architecture = architecture_of(model.options(), model.dimensions());
  LazyTensors tensors;
  for (const StoredTensor& tensor : architecture.tensors) {
    for (const std::string& name : tensor.names) {
      tensors[name] = joined_lazily(tensor, model);
      if (model.options().tied_readout) break;  // Hugging Face ties the others to it
    }
  }
  write_folder(folder, architecture.config, tensors);
}

HuggingFaceFolder::HuggingFaceFolder(fs::path folder) : folder_(std::move(folder)), tensors_(folder_) {}

std::vector<std::string> HuggingFaceFolder::files() const {
  std::vector<std::string> names = tensors_.files();
  names.emplace_back(config_file);
  for (const fs::path& file : companions_in(folder_)) names.push_back(file.filename());
  return names;
}

std::vector<std::string> HuggingFaceFolder::find(const StoredTensor& tensor, const std::string& base, bool tied) const {
  std::map<std::string, std::string> stored_names;
  for (const std::string& name : tensors_.names()) {
    if (const auto [entry, is_new] = stored_names.emplace(unwrapped(name), name); !is_new)
      throw InputError("the weights in ", folder_, " hold both ", name, " and ", entry->second);
  }
  std::vector<std::string> found;
  for (const std::string& name : tensor.names) {
    for (const std::string& plain : spellings(name, base)) {
      if (!stored_names.contains(plain)) continue;
      const std::string& spelling = stored_names.at(plain);
      if (found.empty() || tensors_.file_of(spelling).holds(spelling, tensors_.read(found.front()))) {
        found.push_back(spelling);
      } else if (tied) {
        throw InputError(folder_ / config_file, ": tie_word_embeddings is true, but ", spelling, " differs from ",
                         found.front(), "; set it to false");
      }
    }
  }
  return found;
}

void HuggingFaceFolder::check_tensor(const StoredTensor& tensor, const std::string& name) const {
  const SafetensorsFile& file = tensors_.file_of(name);
  const SafetensorsFile::Entry& entry = file.entry(name);
  if (entry.type != at::kFloat && entry.type != at::kHalf && entry.type != at::kBFloat16) {
    throw InputError(file.path(), " holds ", name, " as ", entry.type, ", but weights must be in fp32, fp16 or bf16");
  }
  std::vector<int64_t> shape = tensor.shape();
  if (is_token_types(tensor) && !entry.shape.empty()) shape.front() = std::max<int64_t>(entry.shape.front(), 1);
  if (entry.shape != shape) {
    throw InputError(file.path(), " holds ", name, " as ", at::IntArrayRef(entry.shape), ", but by ", config_file,
                     " it is ", at::IntArrayRef(shape));
  }
}

void HuggingFaceFolder::check(const ModelOptions& options, const Dimensions& dimensions, bool needs_head,
                              const Warn& warn) const {
  const HuggingFaceArchitecture architecture = architecture_of(options, dimensions);
  std::vector<std::string> unused = tensors_.names(), drawn;
  std::set<std::string> own;
  for (const PlannedParameter& planned : plan_parameters(options, dimensions)) own.insert(planned.parameter.name);
  for (const StoredTensor& tensor : architecture.tensors) {
    const std::vector<std::string> found = find(tensor, architecture.base, options.tied_readout);
    if (found.empty()) {
      if (!is_of_head(tensor)) throw InputError("the weights in ", folder_, " lack ", tensor.names[0]);
      if (needs_head) {
        throw InputError(
            "the weights in ", folder_, " lack ", tensor.names[0], ", a part of the head that the task needs. ",
            "Import a model that has it, or draw a random head to train with --new-head (in Python, new_head=True)");
      }
      drawn.push_back(tensor.names.front());
      continue;
    }
    check_tensor(tensor, found.front());
    if (!own.contains(tensor.parts.front().parameter.name) && tensors_.read(found.front()).any().item<bool>()) {
      throw InputError(folder_, ": ", found.front(), " is not zero, but a model whose blocks lack biases has none");
    }
    for (const std::string& name : found) std::erase(unused, name);
  }
  if (!warn) return;
  if (!drawn.empty()) warn(detail::concat(folder_, " has no head for a language; these are new: ", listing(drawn)));
  if (!unused.empty()) warn("these tensors are not used, and are kept for the export: " + listing(unused));
}

void HuggingFaceFolder::fill(Model& model, uint64_t seed) const {
  const HuggingFaceArchitecture architecture = architecture_of(model.options(), model.dimensions());
  std::vector<std::pair<const StoredTensor*, std::string>> sources;
  for (const StoredTensor& tensor : architecture.tensors) {
    const std::vector<std::string> found = find(tensor, architecture.base, model.options().tied_readout);
    if (!found.empty()) sources.emplace_back(&tensor, found.front());
  }
  if (sources.size() < architecture.tensors.size()) model.initialize(seed);

  for (const auto& [tensor, name] : sources) {
    const at::Tensor stored = tensors_.read(name), whole = tensor->transposed ? stored.t() : stored;
    const at::Tensor rounds = whole.unflatten(0, {tensor->rounds, -1});
    int64_t first = 0;
    for (const PlannedParameter& part : tensor->parts) {
      const at::Tensor value = own_value(part, model);
      const int64_t rows = part.shape.front() / tensor->rounds;
      if (value.defined()) value.copy_(rounds.narrow(1, first, rows).flatten(0, 1));
      first += rows;
    }
  }
}

void HuggingFaceFolder::write(const Model& model, bool trained, const fs::path& out) const {
  const HuggingFaceArchitecture architecture = architecture_of(model.options(), model.dimensions());
  require_bare(model);
  Json config = read_json(folder_ / config_file);
  trained |= update_depth(config, model.options().layers);
  LazyTensors tensors, head;
  for (const std::string& name : tensors_.names()) tensors[unwrapped(name)] = tensors_.file_of(name).read_lazily(name);

  bool widened = false;
  for (const StoredTensor& tensor : architecture.tensors) {
    const std::vector<std::string> found = find(tensor, architecture.base, model.options().tied_readout);
    if (found.empty() && trained) head[tensor.names.front()] = joined_lazily(tensor, model);
    for (const std::string& name : found) {
      LazyTensor& lazy = tensors.at(unwrapped(name));
      if (trained) widened |= std::exchange(lazy.type, at::kFloat) != at::kFloat;
      lazy.make = [&tensor, &model, read = lazy.make] {
        const at::Tensor ours = joined(tensor, model);
        return is_token_types(tensor) ? at::cat({ours.cpu(), read().slice(0, 1).to(at::kFloat)}) : ours;
      };
    }
  }

  if (widened) config["dtype"] = "float32";
  if (widened && config.contains("torch_dtype")) config["torch_dtype"] = "float32";
  if (!head.empty()) {
    config["architectures"] = architecture.config.at("architectures");
    const auto has_base = [&](const auto& entry) { return entry.first.starts_with(architecture.base); };
    const std::string base = std::ranges::any_of(tensors, has_base) ? "" : architecture.base;
    for (const auto& [name, lazy] : std::exchange(tensors, head)) tensors[base + name] = lazy;
  }
  write_folder(out, config, tensors, companions_in(folder_));
}

}  // namespace abrupt

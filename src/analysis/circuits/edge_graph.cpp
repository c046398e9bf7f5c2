#include "analysis/circuits/edge_graph.hpp"

#include <ATen/ops/zeros.h>

#include "abrupt/core/error.hpp"
#include "core/names.hpp"
#include "core/suggestion.hpp"
#include "model/named.hpp"
#include "model/transformer/layout.hpp"

namespace abrupt::analysis {

std::string head_writer(int64_t layer, int64_t head) { return detail::concat(block_prefix(layer), "attn.", head); }

std::string why_no_edges(const Model& model) {
  const ModelOptions* layout = model.architecture().weight_layout();
  if (layout == nullptr)
    return "it needs the weights of the built-in transformer; ablation and attribution measure the heads of any model";
  if (layout->block.norm_place == NormPlace::branch_output || layout->block.query_key_norm == QueryKeyNorm::all_heads)
    return "a norm of this model acts on all heads together, so a head has no output of its own";
  for (const Hook& hook : model.permanent_hooks()) {
    for (const std::string& point : model.hook_names(hook.pattern)) {
      const auto is_at = [&](const char* pattern) { return fits(pattern, point); };
      if (std::ranges::none_of(
              std::array{"*hook_attn_scores", "*hook_pattern", "*hook_z", "*.mlp.hook_*", "hook_*embed"}, is_at))
        return "the model was trained under an intervention on " + point + ", which belongs to no one head or MLP";
    }
  }
  return "";
}

EdgeGraph::EdgeGraph(const Model& model) : writers({"embed"}) {
  if (const std::string reason = why_no_edges(model); !reason.empty())
    throw InputError("the model has no circuit: ", reason);
  using enum Sublayer::Kind;
  const ModelOptions& options = model.options();
  const int64_t heads = options.block.heads;
  const auto add_reader = [&](const std::string& name, int64_t writer) {
    readers.push_back(name);
    writer_of.push_back(writer);
  };
  sublayers.push_back({embedding, 0, 0, 1, 0, 0, 0});
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    const size_t earlier = sublayers.size();
    sublayers.push_back({attention, layer, std::ssize(writers), heads, std::ssize(readers), 3 * heads, earlier});
    for (const char* input : {".q", ".k", ".v"}) {
      for (int64_t head = 0; head < heads; ++head)
        add_reader(head_writer(layer, head) + input, std::ssize(writers) + head);
    }
    for (int64_t head = 0; head < heads; ++head) writers.push_back(head_writer(layer, head));
    if (options.mlp_width == 0) continue;
    sublayers.push_back({mlp, layer, std::ssize(writers), 1, std::ssize(readers), 1,
                         options.block.parallel_branches ? earlier : earlier + 1});
    add_reader(block_prefix(layer) + "mlp", std::ssize(writers));
    writers.push_back(readers.back());
  }
  sublayers.push_back({readout, options.layers, std::ssize(writers), 0, std::ssize(readers), 1, sublayers.size()});
  add_reader("readout", -1);

  for (const Sublayer& sublayer : sublayers) {
    for (int64_t reader = 0; reader < sublayer.readers; ++reader) {
      for (int64_t writer = 0; writer < sublayers[sublayer.reads].first_writer; ++writer)
        edges.push_back({sublayer.first_reader + reader, writer});
    }
  }
}

Edge EdgeGraph::edge(const std::string& writer, const std::string& reader) const {
  const auto index_in = [](const std::vector<std::string>& names, const std::string& name, const char* kind) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw InputError("the model has no ", kind, " ", name, guess_or_choices(name, names));
    return found - names.begin();
  };
  const Edge asked = {index_in(readers, reader, "reader"), index_in(writers, writer, "writer")};
  if (std::ranges::none_of(edges,
                           [&](const Edge& one) { return one.reader == asked.reader && one.writer == asked.writer; }))
    throw InputError(writer, " does not come before ", reader, ", so no edge joins them");
  return asked;
}

at::Tensor EdgeGraph::mask(const std::vector<Edge>& chosen) const {
  at::Tensor flags = at::zeros({std::ssize(readers), std::ssize(writers)}, at::kBool);
  auto entries = flags.accessor<bool, 2>();
  for (const auto& [reader, writer] : chosen) entries[reader][writer] = true;
  return flags;
}

std::pair<at::Tensor, at::Tensor> readout_of(const Model& model) {
  const auto [weight, bias] = affine(model.weights(), "readout");
  return {model.options().tied_readout ? model.token_embeddings() : weight, bias};
}

}  // namespace abrupt::analysis

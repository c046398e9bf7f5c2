#pragma once

#include <string>
#include <vector>

#include "abrupt/model/model.hpp"

namespace abrupt::analysis {

/// The embedding, one block's attention, one MLP, or the readout.
struct Sublayer {
  enum class Kind { embedding, attention, mlp, readout };

  Kind kind;
  int64_t layer;
  int64_t first_writer, writers;
  int64_t first_reader, readers;  ///< in attention: all heads' queries, then their keys, then their values
  size_t reads;                   ///< this sublayer reads the outputs of sublayers [0, reads)
};

struct Edge {
  int64_t reader, writer;
};

/// A transformer as a graph. The embedding, each head and each MLP write to the residual stream. Each head's query, key
/// and value, each MLP and the readout read it. An edge joins a writer to any later reader.
struct EdgeGraph {
  /// Refuses a model for which `why_no_edges` gives a reason.
  explicit EdgeGraph(const Model& model);

  /// Refuses names that make no edge.
  Edge edge(const std::string& writer, const std::string& reader) const;
  /// bool [reader, writer], true at the `chosen` edges.
  at::Tensor mask(const std::vector<Edge>& chosen) const;

  std::vector<Sublayer> sublayers;
  std::vector<std::string> writers, readers;
  std::vector<int64_t> writer_of;  ///< for each reader, the index of its head or MLP in `writers`; −1 for the readout
  std::vector<Edge> edges;
};

/// Why a model's residual stream cannot be taken apart into edges, or "".
std::string why_no_edges(const Model& model);

std::string head_writer(int64_t layer, int64_t head);

/// The readout of a model that has edges. Its bias may be undefined.
std::pair<at::Tensor, at::Tensor> readout_of(const Model& model);

}  // namespace abrupt::analysis

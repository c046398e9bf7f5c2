#include "analysis/circuits/edge_patcher.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros_like.h>

#include "abrupt/model/inference.hpp"
#include "core/fp32_scope.hpp"
#include "core/transfer.hpp"
#include "model/attention_mask.hpp"
#include "model/named.hpp"
#include "model/transformer/layout.hpp"
#include "model/transformer/transformer.hpp"

namespace abrupt::analysis {

EdgePatcher::EdgePatcher(const EdgeGraph& graph, const Model& model, const Inputs& inputs)
    : graph_(graph),
      model_(model),
      form_(model.options().block),
      inputs_(inputs.map([&](const at::Tensor& tensor) { return send(tensor, model.compute().device); })),
      permanent_hooks_(model, {}, inputs_) {
  if (inputs_.attention_mask.defined())
    mask_ = visible_keys(inputs_.attention_mask, reach_of(model), inputs_.length(), model.compute().device);
  const int64_t key_heads = form_.key_heads.value_or(form_.heads);
  const Weights weights = model.weights();
  for (int64_t layer = 0; layer < model.options().layers; ++layer) {
    ops::BlockWeights& block = blocks_.emplace_back(block_weights(weights, block_prefix(layer)));
    for (at::Tensor* shared : {&block.key.weight, &block.key.bias, &block.value.weight, &block.value.bias}) {
      if (shared->defined() && key_heads < form_.heads)
        *shared = shared->unflatten(0, {key_heads, -1}).repeat_interleave(form_.heads / key_heads, 0).flatten(0, 1);
    }
  }
}

const ops::Affine& EdgePatcher::norm_of(const Sublayer& sublayer) const {
  const ops::BlockWeights& block = blocks_.at(sublayer.layer);
  return sublayer.kind == Sublayer::Kind::attention ? block.attention_norm : block.mlp_norm;
}

ops::BlockCall EdgePatcher::call_of(const Sublayer& sublayer) const {
  return {inputs_.tokens, blocks_.at(sublayer.layer),
          form_,          model_.compute(),
          mask_,          tap_of(permanent_hooks_, block_prefix(sublayer.layer))};
}

at::Tensor EdgePatcher::as_read(const Sublayer& sublayer, const at::Tensor& streams) const {
  return form_.norm_place == NormPlace::pre ? ops::normalize(streams, norm_of(sublayer), form_) : streams;
}

at::Tensor EdgePatcher::advance(const at::Tensor& stream, size_t sublayer, const at::Tensor& total) const {
  if (sublayer == 0) return total;
  const at::Tensor sum = stream + total;
  return form_.norm_place == NormPlace::post ? ops::normalize(sum, norm_of(graph_.sublayers[sublayer]), form_) : sum;
}

at::Tensor EdgePatcher::project(const Sublayer& sublayer, int input, const at::Tensor& normalized) const {
  const ops::BlockWeights& block = blocks_.at(sublayer.layer);
  const ops::Affine& map = *std::array{&block.query, &block.key, &block.value}.at(input);
  if (normalized.size(1) == 1)
    return ops::linear(normalized.squeeze(1), map, Precision::fp32).unflatten(-1, {form_.heads, -1});
  const at::Tensor by_head =
      normalized.transpose(0, 1).flatten(1, 2).bmm(map.weight.unflatten(0, {form_.heads, -1}).mT());
  const at::Tensor heads = by_head.unflatten(1, {normalized.size(0), -1}).permute({1, 2, 0, 3});
  return map.bias.defined() ? heads + map.bias.view({form_.heads, -1}) : heads;
}

at::Tensor EdgePatcher::head_results(const Sublayer& sublayer, const std::array<at::Tensor, 3>& heads) const {
  const at::Tensor mixed = ops::head_outputs(call_of(sublayer), heads[0], heads[1], heads[2]);
  const at::Tensor projection = blocks_.at(sublayer.layer).attention_output.weight.t().unflatten(0, {form_.heads, -1});
  return mixed.flatten(0, 1).transpose(0, 1).bmm(projection).unflatten(1, {mixed.size(0), -1}).transpose(0, 1);
}

at::Tensor EdgePatcher::mlp_result(const Sublayer& sublayer, const at::Tensor& stream) const {
  return ops::mlp_output(call_of(sublayer), as_read(sublayer, stream).squeeze(1)).unsqueeze(1);
}

Trace EdgePatcher::run(const at::Tensor& embedding, const EdgePatch* patch) const {
  const Fp32Scope exact_products;
  Trace trace = {{{embedding, embedding, embedding}}};
  std::vector<at::Tensor> changes;  // by sublayer, [batch, writer, position × width]
  const auto streams_of = [&](const Sublayer& reader) {
    if (patch == nullptr) return trace.written[reader.reads - 1].stream;
    at::Tensor streams;
    for (size_t index = 0; index < reader.reads; ++index) {
      const Written& written = trace.written[index];
      if (index == changes.size()) changes.push_back(patch->change(index, written.outputs).flatten(2));
      const Sublayer& writer = graph_.sublayers[index];
      const at::Tensor shares =
          patch->shares.narrow(1, reader.first_reader, reader.readers).narrow(2, writer.first_writer, writer.writers);
      const at::Tensor total =
          written.total.flatten(2).baddbmm(shares.expand({embedding.size(0), -1, -1}), changes[index]);
      streams = advance(streams, index, total.unflatten(2, embedding.sizes().slice(2)));
    }
    return streams;
  };

  for (size_t index = 1; index + 1 < graph_.sublayers.size(); ++index) {
    const Sublayer& sublayer = graph_.sublayers[index];
    Written written;
    if (sublayer.kind == Sublayer::Kind::mlp) {
      written.total = written.outputs = mlp_result(sublayer, streams_of(sublayer));
    } else {
      const std::vector<at::Tensor> read = as_read(sublayer, streams_of(sublayer)).chunk(3, 1);
      for (int input = 0; input < 3; ++input)
        written.heads[input] = project(sublayer, input, read[patch != nullptr ? input : 0]);
      written.outputs = head_results(sublayer, written.heads);
      written.total = written.outputs.sum(1, true);
      if (const at::Tensor& bias = blocks_[sublayer.layer].attention_output.bias; bias.defined())
        written.total = written.total + bias;
    }
    if (patch == nullptr) written.stream = advance(trace.written.back().stream, index, written.total);
    trace.written.push_back(std::move(written));
  }
  const Sublayer& readout = graph_.sublayers.back();
  trace.outputs = model_.forward_from(readout.layer, streams_of(readout).squeeze(1), inputs_);
  return trace;
}

Trace EdgePatcher::trace() const {
  const at::NoGradGuard no_gradients;
  const std::string first_stream = model_.architecture().entry_points().front();
  return run(record(model_, inputs_, {first_stream}).at(first_stream).unsqueeze(1), nullptr);
}

at::Tensor EdgePatcher::outputs(const at::Tensor& embedding, const EdgePatch& patch) const {
  return run(embedding, &patch).outputs;
}

at::Tensor EdgePatcher::outputs(const Trace& own, const Trace& other, const at::Tensor& patched) const {
  const at::Tensor& embedding = own.written.front().stream;
  const auto to_other = [&](size_t sublayer, const at::Tensor& present) {
    return other.written[sublayer].outputs - present;
  };
  return outputs(embedding, {patched.unsqueeze(0).to(embedding.options()), to_other});
}

at::Tensor EdgePatcher::go_on(const Trace& own, size_t sublayer, const at::Tensor& total) const {
  at::Tensor stream = advance(own.written[sublayer - 1].stream, sublayer, total);
  if (const Sublayer& next = graph_.sublayers[sublayer + 1]; next.kind == Sublayer::Kind::mlp)
    stream = advance(stream, sublayer + 1,
                     next.reads > sublayer ? mlp_result(next, stream) : own.written[sublayer + 1].total);
  return model_.forward_from(graph_.sublayers[sublayer].layer + 1, stream.squeeze(1), inputs_);
}

void EdgePatcher::patch_readers(const Trace& own, size_t sublayer, int64_t writer, const at::Tensor& stream,
                                const at::Tensor& wanted,
                                const std::function<void(Edge, const at::Tensor&)>& visit) const {
  const Sublayer& reader = graph_.sublayers[sublayer];
  const auto is_wanted = wanted.accessor<bool, 2>();
  if (reader.kind != Sublayer::Kind::attention) {
    if (!is_wanted[reader.first_reader][writer]) return;
    visit({reader.first_reader, writer}, reader.kind == Sublayer::Kind::mlp
                                             ? go_on(own, sublayer, mlp_result(reader, stream))
                                             : model_.forward_from(reader.layer, stream.squeeze(1), inputs_));
    return;
  }
  const Written& written = own.written[sublayer];
  at::Tensor normalized;
  for (int input = 0; input < 3; ++input) {
    at::Tensor changes;  // [batch, head, position, width]: how each head's result changes if that head is patched
    for (int64_t head = 0; head < form_.heads; ++head) {
      const Edge edge = {reader.first_reader + input * form_.heads + head, writer};
      if (!is_wanted[edge.reader][edge.writer]) continue;
      if (!normalized.defined()) normalized = as_read(reader, stream);
      if (!changes.defined()) {
        std::array<at::Tensor, 3> heads = written.heads;
        heads[input] = project(reader, input, normalized);
        changes = head_results(reader, heads).sub_(written.outputs);
      }
      visit(edge, go_on(own, sublayer, written.total + changes.narrow(1, head, 1)));
    }
  }
}

void EdgePatcher::each_edge(const Trace& own, const Trace& other, const at::Tensor& wanted,
                            const std::function<void(Edge, const at::Tensor&)>& visit) const {
  const at::NoGradGuard no_gradients;
  const Fp32Scope exact_products;
  for (size_t source = 0; source < own.written.size(); ++source) {
    const Sublayer& writers = graph_.sublayers[source];
    for (int64_t copy = 0; copy < writers.writers; ++copy) {
      if (!wanted.select(1, writers.first_writer + copy).any().item<bool>()) continue;
      const at::Tensor change =
          other.written[source].outputs.narrow(1, copy, 1) - own.written[source].outputs.narrow(1, copy, 1);
      // The skip path with this one writer changed, after `replayed` sublayers.
      at::Tensor stream = advance(source > 0 ? own.written[source - 1].stream : at::Tensor(), source,
                                  own.written[source].total + change);
      size_t replayed = source + 1;
      for (size_t index = source + 1; index < graph_.sublayers.size(); ++index) {
        if (graph_.sublayers[index].reads <= source) continue;
        for (; replayed < graph_.sublayers[index].reads; ++replayed)
          stream = advance(stream, replayed, own.written[replayed].total);
        patch_readers(own, index, writers.first_writer + copy, stream, wanted, visit);
      }
    }
  }
}

at::Tensor EdgePatcher::parts_of_last_state(const Trace& own) const {
  at::Tensor parts = own.written.front().outputs, biases = at::zeros_like(parts);
  const auto normalize = [&](const ops::Affine& norm) {
    at::Tensor all = at::cat({parts, biases}, 1);
    if (form_.norm == NormKind::layer_norm) all = all - all.mean(-1, true);
    all = all * (all.sum(1, true).square().mean(-1, true) + form_.norm_epsilon).rsqrt() * norm.weight;
    parts = all.slice(1, 0, -1);
    biases = norm.bias.defined() ? all.slice(1, -1) + norm.bias : all.slice(1, -1);
  };
  for (size_t index = 1; index < own.written.size(); ++index) {
    const Written& written = own.written[index];
    parts = at::cat({parts, written.outputs}, 1);
    biases = biases + (written.total - written.outputs.sum(1, true));
    if (form_.norm_place == NormPlace::post) normalize(norm_of(graph_.sublayers[index]));
  }
  if (form_.norm_place != NormPlace::post) normalize(affine(model_.weights(), "final_norm"));
  return at::cat({parts, biases}, 1);
}

}  // namespace abrupt::analysis

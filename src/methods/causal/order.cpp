#include <ATen/core/grad_mode.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <numeric>

#include "abrupt/methods/causal/causal.hpp"
#include "methods/causal/pretrained.hpp"
#include "methods/causal/tasks/table.hpp"

namespace abrupt::causal {

std::vector<std::string> find_order(const Data& data, const std::optional<Run>& model) {
  const at::NoGradGuard no_gradients;
  const auto [columns, values] = checked(data);
  const Model network = pretrained(shipped_order_model(), model);
  constexpr int64_t most_cells_scored = 100'000;
  const int64_t samples = network.dimensions().features;
  const int64_t most_chunks = std::clamp<int64_t>(most_cells_scored / (values.size(1) * samples), 1, 64);
  const at::Tensor chunks = chunks_of(values.size(0), samples).slice(0, 0, most_chunks);
  const at::Tensor cells = cells_in(values, chunks);
  const at::Tensor tables = Scale(cells).standardize(cells).mT().to(network.compute().device);

  std::vector<int64_t> order(columns.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto end = order.end(); end - order.begin() > 1; --end) {  // the likeliest leaf of the rest goes behind it
    const at::Tensor left = at::tensor(at::IntArrayRef(order.data(), end - order.begin())).to(tables.device());
    const Inputs inputs({}, tables.index_select(1, left));
    // Not `forward` of the model, which takes only the sizes that it was trained on.
    const at::Tensor logits =
        network.architecture().forward(network.weights(), inputs, ActiveHooks(network, {}, inputs), network.compute());
    std::swap(order[logits.select(2, 1).sigmoid().mean(0).argmax().item<int64_t>()], *(end - 1));
  }
  return names_at(order, columns);
}

}  // namespace abrupt::causal

#include "model/first_values.hpp"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>

#include "abrupt/core/random.hpp"
#include "abrupt/model/architecture.hpp"

namespace abrupt {

void fill_normal(const Parameter& parameter, uint64_t seed, double deviation) {
  // On a CPU this is the weight itself: the allocator would keep some of the memory of temporary copies.
  at::Tensor drawn = parameter.value.detach().to(at::kCPU, at::kFloat).contiguous();
  const int64_t columns = drawn.numel() / drawn.size(0);
  auto* values = drawn.data_ptr<float>();
  at::parallel_for(0, drawn.size(0), 16, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      Random random(seed, "weights/" + parameter.name, 0, row);
      std::generate_n(values + row * columns, columns, [&] { return static_cast<float>(deviation * random.normal()); });
    }
  });
  parameter.value.detach().copy_(drawn);
}

void Architecture::initialize(const Parameter& parameter, uint64_t seed) const {
  const at::Tensor value = parameter.value.detach();
  if (parameter.role == Role::vector) {
    value.fill_(parameter.component == Component::norms && parameter.name.ends_with("weight") ? 1 : 0);
    return;
  }
  fill_normal(parameter, seed, parameter.role == Role::matrix ? 1 / std::sqrt(value[0].numel()) : 1);
}

}  // namespace abrupt

#include "model/dropout.hpp"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include "abrupt/core/random.hpp"
#include "core/transfer.hpp"

namespace abrupt {

at::Tensor drop_out(const at::Tensor& activation, double rate, const TrainingPass& pass, const std::string& point) {
  constexpr double levels = 1 << 16;  // each entry takes 16 random bits, so one 64-bit draw serves four
  const auto threshold = static_cast<uint16_t>(rate * levels);
  const at::Tensor kept = at::empty(activation.sizes(), at::kBool);
  const int64_t entries = kept.numel() / kept.size(0);
  at::parallel_for(0, kept.size(0), 1, [&, flags = kept.data_ptr<bool>()](int64_t first, int64_t end) {
    for (int64_t example = first; example < end; ++example) {
      Random random(pass.seed, "dropout/" + point, pass.step, pass.first_example + example);
      uint64_t bits = 0;
      for (int64_t entry = 0; entry < entries; ++entry) {
        bits = entry % 4 == 0 ? random.bits() : bits >> 16;
        flags[example * entries + entry] = static_cast<uint16_t>(bits) >= threshold;
      }
    }
  });
  return activation.mul(send(kept, activation.device())).mul(levels / (levels - threshold));
}

}  // namespace abrupt

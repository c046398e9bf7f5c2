#pragma once

#include "ops/cpu/kernels.hpp"
#include "ops/cpu/simd/vector.hpp"

namespace abrupt::ops::cpu {
namespace {

inline void adam(const AdamRates& step_rates, int64_t size, float* weight, const float* gradient, float* mean,
                 float* mean_square) {
  const AdamRates rates = step_rates;  // a copy, which the stores below cannot alias
  each_vector(size, [&](int64_t index, auto count) {
    const Vector slope = load(gradient + index, count), old_mean = load(mean + index, count);
    const Vector new_mean = fma(slope - old_mean, splat(rates.mean_rate), old_mean);
    const Vector new_square =
        fma(slope * rates.square_rate, slope, load(mean_square + index, count) * rates.square_decay);
    const Vector deviation = fma(sqrt(new_square), splat(rates.deviation_scale), splat(rates.epsilon));
    store(mean + index, new_mean, count);
    store(mean_square + index, new_square, count);
    store(weight + index, fma(new_mean / deviation, splat(-rates.step_size), load(weight + index, count)), count);
  });
}

}  // namespace
}  // namespace abrupt::ops::cpu

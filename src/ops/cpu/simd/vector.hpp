#pragma once

#include <cstdint>
#include <utility>

#if defined(__AVX2__)
#pragma GCC diagnostic push
#if __GNUC__ == 12  // which warns about its own intrinsics
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

// A vector of floats as wide as the instruction set that this file is compiled for. Everything in simd/ is in an
// unnamed namespace and calls no function template of the standard library, so the compilations share no symbol.

namespace abrupt::ops::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
constexpr int registers = 32;
#elif defined(__AVX2__)
constexpr int lanes = 8;
constexpr int registers = 16;
#else
constexpr int lanes = 4;
constexpr int registers = 16;
#endif

using Vector = float __attribute__((vector_size(4 * lanes)));
using Integers = int32_t __attribute__((vector_size(4 * lanes)));
using UnalignedVector = float __attribute__((vector_size(4 * lanes), aligned(4)));

inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

inline Vector splat(float value) { return value - Vector{}; }

/// The bits of one float in every lane, also where they hold no number.
inline Vector broadcast(const float* data) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return Vector{data[0 * Lane]...};
  }(std::make_integer_sequence<int, lanes>{});
}

/// 0, 1, 2, …
inline Integers lane_indices() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>) {
    return Integers{Lane...};
  }(std::make_integer_sequence<int, lanes>{});
}

/// Stands for the count of lanes where it is all of them.
struct Whole {};

inline Vector load(const float* data, Whole = {}) { return *reinterpret_cast<const UnalignedVector*>(data); }
inline void store(float* data, Vector value, Whole = {}) { *reinterpret_cast<UnalignedVector*>(data) = value; }

// With a count, `load` and `store` touch only that many floats, and the other lanes read as zero.
// `max` and `min` give their second argument if either is NaN.
#if defined(__AVX512F__)
inline Vector load(const float* data, int count) { return _mm512_maskz_loadu_ps((1U << count) - 1, data); }
inline void store(float* data, Vector value, int count) { _mm512_mask_storeu_ps(data, (1U << count) - 1, value); }
inline Vector fma(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
inline Vector max(Vector a, Vector b) { return _mm512_max_ps(a, b); }
inline Vector min(Vector a, Vector b) { return _mm512_min_ps(a, b); }
inline Vector sqrt(Vector a) { return _mm512_sqrt_ps(a); }
#elif defined(__AVX2__)
inline Vector load(const float* data, int count) { return _mm256_maskload_ps(data, __m256i(lane_indices() < count)); }
inline void store(float* data, Vector value, int count) {
  _mm256_maskstore_ps(data, __m256i(lane_indices() < count), value);
}
inline Vector fma(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
inline Vector max(Vector a, Vector b) { return _mm256_max_ps(a, b); }
inline Vector min(Vector a, Vector b) { return _mm256_min_ps(a, b); }
inline Vector sqrt(Vector a) { return _mm256_sqrt_ps(a); }
#else
inline Vector load(const float* data, int count) {
  Vector value = {};
  for (int lane = 0; lane < count; ++lane) value[lane] = data[lane];
  return value;
}
inline void store(float* data, Vector value, int count) {
  for (int lane = 0; lane < count; ++lane) data[lane] = value[lane];
}
inline Vector fma(Vector a, Vector b, Vector c) {
#if defined(__FP_FAST_FMAF)
  for (int lane = 0; lane < lanes; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}
inline Vector max(Vector a, Vector b) { return a > b ? a : b; }
inline Vector min(Vector a, Vector b) { return a < b ? a : b; }
inline Vector sqrt(Vector a) {
  for (int lane = 0; lane < lanes; ++lane) a[lane] = __builtin_sqrtf(a[lane]);
  return a;
}
#endif

inline Vector abs(Vector value) { return Vector(Integers(value) & INT32_MAX); }

/// Zeroes the lanes from `count` on.
inline Vector keep(Vector value, int count) { return lane_indices() < count ? value : Vector{}; }
inline Vector keep(Vector value, Whole) { return value; }

inline bool is_within(int lane, int count) { return lane < count; }
inline bool is_within(int, Whole) { return true; }

/// Keeps a pointer as it is. The compiler would rather index, which costs registers and micro-operations.
[[gnu::always_inline]] inline void pin(auto*& pointer) { asm("" : "+r"(pointer)); }

/// Calls `body(0)` to `body(Count - 1)` with no loop, so that arrays indexed by it can live in registers.
template <int Count>
[[gnu::always_inline]] inline void unrolled(const auto& body) {
#pragma GCC unroll 16
  for (int index = 0; index < Count; ++index) body(index);
}

/// Calls `body(index, lane count)` for each vector of `size` floats.
[[gnu::always_inline]] inline void each_vector(int64_t size, const auto& body) {
  int64_t index = 0;
  for (; index + lanes <= size; index += lanes) body(index, Whole{});
  if (index < size) body(index, static_cast<int>(size - index));
}

/// All the lanes combined, in every lane.
template <int Distance = lanes / 2>
[[gnu::always_inline]] inline Vector fold_lanes(Vector value, const auto& combine) {
  value = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return combine(value, __builtin_shufflevector(value, value, (Lane ^ Distance)...));
  }(std::make_integer_sequence<int, lanes>{});
  if constexpr (Distance > 1) value = fold_lanes<Distance / 2>(value, combine);
  return value;
}

inline Vector sum_lanes(Vector value) {
  return fold_lanes(value, [](Vector a, Vector b) { return a + b; });
}

/// Transposes a square, by swapping the blocks off its diagonal and then those inside each block.
template <int Block = lanes / 2>
[[gnu::always_inline]] inline void transpose(Vector (&rows)[lanes]) {
#pragma GCC unroll 16
  for (int row = 0; row < lanes; ++row) {
    if ((row & Block) != 0) continue;
    [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      const Vector upper = rows[row], lower = rows[row + Block];
      rows[row] = __builtin_shufflevector(upper, lower, ((Lane & Block) != 0 ? lanes + Lane - Block : Lane)...);
      rows[row + Block] = __builtin_shufflevector(upper, lower, ((Lane & Block) != 0 ? lanes + Lane : Lane + Block)...);
    }(std::make_integer_sequence<int, lanes>{});
  }
  if constexpr (Block > 1) transpose<Block / 2>(rows);
}

/// Lane i of the result is the sum of the lanes of `rows[i]`, in an order that is the same for every i.
template <int Block = lanes / 2>
[[gnu::always_inline]] inline Vector sum_each(Vector (&rows)[lanes]) {
#pragma GCC unroll 8
  for (int row = 0; row < Block; ++row) {
    [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      const Vector upper = rows[row], lower = rows[row + Block];
      rows[row] = __builtin_shufflevector(upper, lower, ((Lane & Block) != 0 ? lanes + Lane - Block : Lane)...) +
                  __builtin_shufflevector(upper, lower, ((Lane & Block) != 0 ? lanes + Lane : Lane + Block)...);
    }(std::make_integer_sequence<int, lanes>{});
  }
  if constexpr (Block > 1) return sum_each<Block / 2>(rows);
  return rows[0];
}

template <class... Higher>
inline Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, higher...), x, splat(constant));
  }
}

constexpr float log2_e = 1.44269504F;

/// 2 to the power of x < 128, to a relative 2e-7. Minus infinity gives 0, and NaN gives NaN.
inline Vector exp2(Vector x) {
  const auto of_fraction = [](Vector fraction) {  // minimax on [0, 1]
    return polynomial(fraction, 1.F, 0.693151313F, 0.24016444F, 0.0557999495F, 0.00901697959F, 0.00186715397F);
  };
#if defined(__AVX512F__)
  return _mm512_scalef_ps(of_fraction(_mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)), x);
#else
  x = max(splat(-127), x);
  const Integers exponent = __builtin_convertvector(max(x + 127, Vector{}), Integers);  // biased, and 0 for NaN
  return of_fraction(x - __builtin_convertvector(exponent - 127, Vector)) * Vector(exponent << 23);
#endif
}

}  // namespace
}  // namespace abrupt::ops::cpu

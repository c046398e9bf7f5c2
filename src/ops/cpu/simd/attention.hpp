#pragma once

#include "ops/cpu/simd/product.hpp"

// Scores are kept as [key, query], with the queries across the lanes, so a softmax never sums across a vector.
// Queries go a panel at a time, which keeps a long sequence in cache and lets a causal head skip later keys.

namespace abrupt::ops::cpu {
namespace {

/// The pattern of a longer sequence would outweigh all else that the backward pass keeps.
constexpr int64_t longest_kept_pattern = 128;

inline int64_t pattern_stride(int64_t positions) { return smaller(round_up(positions, lanes), panel_width); }

/// The floats of the panels before the query `first`. A causal panel ends at its own last query.
inline int64_t panels_before(int64_t positions, int64_t first, bool causal) {
  return first * (causal ? (first + panel_width) / 2 : positions);
}

inline int64_t last_panel(int64_t positions) { return (positions - 1) / panel_width * panel_width; }

inline int64_t pattern_size(int64_t positions, bool causal) {
  if (positions > longest_kept_pattern) return 0;
  return panels_before(positions, last_panel(positions), causal) + positions * pattern_stride(positions);
}

/// The pattern of the panel of queries that starts at `first`: [the keys that they see, query].
inline Matrix pattern_panel(const Head& head, bool causal, float* pattern, float* scratch, int64_t first) {
  const int64_t positions = head.query.rows, queries = smaller(panel_width, positions - first);
  return {positions > longest_kept_pattern ? scratch + (positions + head.query.columns) * panel_width
                                           : pattern + panels_before(positions, first, causal),
          causal ? first + queries : positions, queries, pattern_stride(positions)};
}

/// output[key, query] = keys[key] · queries[query], and zero up to the end of the last vector.
inline void dot_products(const Matrix& keys, const Matrix& queries, Matrix output, float* scratch) {
  copy_transposed(queries, scratch, output.stride);
  output.columns = round_up(output.columns, lanes);
  multiply({output, keys, {scratch, output.stride, 0}});
}

inline float score_scale(const Head& head) { return 1 / __builtin_sqrtf(static_cast<float>(head.query.columns)); }

inline void hide_future(const Matrix scores, int64_t first_query) {
  for (int64_t key = first_query + 1; key < scores.rows; ++key) {
    for (int64_t query = 0; query < key - first_query; query += lanes) {
      float* entries = scores.row(key) + query;
      const auto earlier = lane_indices() < static_cast<int>(key - first_query - query);
      store(entries, earlier ? splat(-__builtin_inff()) : load(entries));
    }
  }
}

inline void hide_past(const Matrix scores, int64_t first_query, int64_t window) {
  for (int64_t key = 0; key + window < scores.rows; ++key) {
    for (int64_t query = 0; query < scores.columns; query += lanes) {
      float* entries = scores.row(key) + query;
      const auto later = lane_indices() >= static_cast<int>(key + window - first_query - query);
      store(entries, later ? splat(-__builtin_inff()) : load(entries));
    }
  }
}

/// Calls `body(key, chain)` for each key. Sums that are kept by chain, of which there are four, overlap in time.
[[gnu::always_inline]] inline void each_key(int64_t keys, const auto& body) {
  int64_t key = 0;
  for (; key + 4 <= keys; key += 4) unrolled<4>([&](int chain) { body(key + chain, chain); });
  for (; key < keys; ++key) body(key, 0);
}

/// The softmax of each column of `scale` × `scores`, in place.
[[gnu::flatten]] inline void softmax(const Matrix scores, float scale) {
  const int64_t keys = scores.rows;
  for (int64_t query = 0; query < scores.columns; query += lanes) {
    const auto at = [&](int64_t key) { return scores.row(key) + query; };
    Vector tops[4] = {load(at(0)), load(at(0)), load(at(0)), load(at(0))}, sums[4] = {};
    each_key(keys, [&](int64_t key, int chain) { tops[chain] = max(tops[chain], load(at(key))); });
    const Vector top = max(max(tops[0], tops[1]), max(tops[2], tops[3]));
    each_key(keys, [&](int64_t key, int chain) {
      const Vector weight = exp2((load(at(key)) - top) * (scale * log2_e));
      store(at(key), weight);
      sums[chain] += weight;
    });
    const Vector inverse = 1 / ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    each_key(keys, [&](int64_t key, int) { store(at(key), load(at(key)) * inverse); });
  }
}

/// Takes `gradient` from that of the pattern to that of the unscaled scores.
[[gnu::flatten]] inline void softmax_backward(const Matrix pattern, float scale, const Matrix gradient) {
  for (int64_t query = 0; query < pattern.columns; query += lanes) {
    Vector sums[4] = {};
    each_key(pattern.rows, [&](int64_t key, int chain) {
      sums[chain] = fma(load(pattern.row(key) + query), load(gradient.row(key) + query), sums[chain]);
    });
    const Vector mean = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    each_key(pattern.rows, [&](int64_t key, int) {
      float* entries = gradient.row(key) + query;
      store(entries, (load(entries) - mean) * (load(pattern.row(key) + query) * scale));
    });
  }
}

// These three take the panel of queries that starts at `first`.

inline void add_offsets(const Matrix scores, const Matrix offsets, int64_t first, float factor) {
  for (int64_t key = 0; key < scores.rows; ++key) {
    for (int64_t query = 0; query < scores.columns; query += lanes) {
      float* entries = scores.row(key) + query;
      store(entries, fma(load(offsets.row(key) + first + query), splat(factor), load(entries)));
    }
  }
}

inline void blend(const Matrix pattern, const Sight& sight, int64_t first) {
  for (int64_t key = 0; key < pattern.rows; ++key) {
    for (int64_t query = 0; query < pattern.columns; query += lanes) {
      float* entries = pattern.row(key) + query;
      const Vector share = load(sight.own_share.data + first + query);
      store(entries, fma(load(entries), share, load(sight.given.row(key) + first + query)));
    }
  }
}

/// `softmax_backward` for a blended pattern, whose own part is what it holds beyond the given one.
inline void blend_backward(const Matrix pattern, const Sight& sight, int64_t first, float scale,
                           const Matrix gradient) {
  for (int64_t query = 0; query < pattern.columns; query += lanes) {
    const auto own = [&](int64_t key) {
      return load(pattern.row(key) + query) - load(sight.given.row(key) + first + query);
    };
    Vector sum = {};
    for (int64_t key = 0; key < pattern.rows; ++key) sum = fma(own(key), load(gradient.row(key) + query), sum);
    const Vector mean = sum / max(load(sight.own_share.data + first + query), splat(1e-20F));
    for (int64_t key = 0; key < pattern.rows; ++key) {
      float* entries = gradient.row(key) + query;
      store(entries, (load(entries) - mean) * (own(key) * scale));
    }
  }
}

inline void compute_pattern(const Head& head, const Sight& sight, int64_t first, const Matrix& panel, float* scratch) {
  dot_products(head.key.row_range(0, panel.rows), head.query.row_range(first, panel.columns), panel, scratch);
  if (sight.causal) hide_future(panel, first);
  if (sight.causal && sight.window > 0) hide_past(panel, first, sight.window);
  if (sight.offsets.data != nullptr) add_offsets(panel, sight.offsets, first, 1 / score_scale(head));
  softmax(panel, score_scale(head));
  if (sight.given.data != nullptr) blend(panel, sight, first);
}

inline void attend(const Head& head, const Sight& sight, float* pattern, float* scratch) {
  const int64_t positions = head.query.rows;
  for (int64_t first = 0; first < positions; first += panel_width) {
    const Matrix panel = pattern_panel(head, sight.causal, pattern, scratch, first);
    compute_pattern(head, sight, first, panel, scratch);
    multiply({head.mixed.row_range(first, panel.columns), panel.transposed(), as_panels(head.value)});
  }
}

inline void attend_backward(const Head& head, const Sight& sight, bool sharing, float* pattern, const Head& gradient,
                            float* scratch) {
  const int64_t positions = head.query.rows;
  // The last queries see every key, so they go first and write the gradients that the others add to.
  const int64_t last = last_panel(positions);
  for (int64_t first = last; first >= 0; first -= panel_width) {
    const Matrix panel = pattern_panel(head, sight.causal, pattern, scratch, first);
    if (positions > longest_kept_pattern) compute_pattern(head, sight, first, panel, scratch);
    const auto queries = [&](const Matrix& matrix) { return matrix.row_range(first, panel.columns); };
    const auto keys = [&](const Matrix& matrix) { return matrix.row_range(0, panel.rows); };
    const auto so_far = [&](const Matrix& matrix) { return first == last && !sharing ? Matrix{} : matrix; };
    const Matrix scores = {scratch + head.query.columns * panel_width, panel.rows, panel.columns, panel.stride};

    dot_products(keys(head.value), queries(gradient.mixed), scores, scratch);
    multiply({keys(gradient.value), panel, as_panels(queries(gradient.mixed)), nullptr, so_far(gradient.value)});
    sight.given.data != nullptr ? blend_backward(panel, sight, first, score_scale(head), scores)
                                : softmax_backward(panel, score_scale(head), scores);
    multiply({queries(gradient.query), scores.transposed(), as_panels(head.key)});
    multiply({keys(gradient.key), scores, as_panels(queries(head.query)), nullptr, so_far(gradient.key)});
  }
}

[[gnu::flatten]] inline void rotate(const Turns& turns, float direction, const Matrix& head) {
  const int64_t half = turns.cosines.columns;
  for (int64_t position = 0; position < head.rows; ++position) {
    float *low = head.row(position), *high = low + half;
    const float *cosines = turns.cosines.row(position), *sines = turns.sines.row(position);
    each_vector(half, [&](int64_t pair, auto count) {
      const Vector x = load(low + pair, count), y = load(high + pair, count);
      const Vector cosine = load(cosines + pair, count), sine = load(sines + pair, count) * direction;
      store(low + pair, fma(x, cosine, -y * sine), count);
      store(high + pair, fma(y, cosine, x * sine), count);
    });
  }
}

}  // namespace
}  // namespace abrupt::ops::cpu

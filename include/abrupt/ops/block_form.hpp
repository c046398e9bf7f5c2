#pragma once

#include <cstdint>

namespace abrupt {

enum class NormKind { layer_norm, rms_norm };
/// `post` normalises after each residual sum, as BERT does; `pre` normalises each branch's input.
enum class NormPlace { post, pre };
/// `gelu` is the exact one.
enum class Activation { gelu, gelu_tanh, relu };

/// What a transformer block computes, apart from its weights.
struct BlockForm {
  int64_t heads = 8;
  NormKind norm = NormKind::layer_norm;
  NormPlace norm_place = NormPlace::post;
  double norm_epsilon = 1e-12;
  Activation activation = Activation::gelu;
  bool causal = false;
};

}  // namespace abrupt

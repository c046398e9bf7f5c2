#pragma once

#include "abrupt/methods/quantization/matrix.hpp"
#include "abrupt/model/model.hpp"

namespace abrupt {

/// A copy of a transformer with its blocks' matrices quantized, each fitted to what it reads on `calibration`.
Model quantize(const Model& model, const Inputs& calibration, const QuantizationOptions& options = {});

}  // namespace abrupt

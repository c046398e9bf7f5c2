#pragma once

#include "abrupt/core/monitor.hpp"
#include "abrupt/methods/quantization/matrix.hpp"
#include "abrupt/model/model.hpp"
#include "model/transformer/transformer.hpp"

namespace abrupt {

/// A transformer in which each matrix of a block is a `QuantizedMatrix`. Beside NAME.weight it has NAME.clip and the
/// correction's NAME.left and NAME.right. Its products are in fp32.
class QuantizedTransformer : public TransformerArchitecture {
 public:
  QuantizedTransformer(ModelOptions options, Dimensions dimensions, const QuantizationOptions& quantization)
      : TransformerArchitecture(std::move(options), std::move(dimensions)), quantization_(quantization) {}

  std::vector<PlannedParameter> parameters() const override;
  const ModelOptions* weight_layout() const override { return nullptr; }

 protected:
  at::Tensor block(const ops::BlockCall& call, const std::string& prefix, const Weights& weights) const override;

 private:
  QuantizationOptions quantization_;
};

/// How many sequences of `length` positions a model is quantized on by default.
int64_t calibration_examples(const Model& model, int64_t length);

/// The tensors in which a checkpoint stores the matrix NAME. Its levels are NAME.codes, counted from the lowest, and
/// with 4 bits or fewer two to a byte.
Weights packed(const std::string& name, const QuantizedMatrix& matrix);

/// The model of the tensors that `stored` gives by name.
Model unpacked_model(const ModelOptions& options, const Dimensions& dimensions, const Compute& compute,
                     const QuantizationOptions& quantization,
                     const std::function<at::Tensor(const std::string& name)>& stored);

/// All that a checkpoint of the quantized model stores. It goes through the matrices in order, each fitted to the
/// inputs that the quantized ones before it give, and holds the hidden states and one matrix's inputs at a time.
/// It throws if the monitor stops it.
Weights quantize_weights(const Model& model, const Inputs& calibration, const QuantizationOptions& options,
                         const Monitor& monitor = {});

}  // namespace abrupt

#include "methods/quantization/quantized.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include "abrupt/core/error.hpp"
#include "methods/quantization/calibration.hpp"

namespace abrupt {
namespace {

bool is_block_matrix(const Parameter& parameter) { return parameter.layer && parameter.role == Role::matrix; }

std::string map_name(const Parameter& weight) { return weight.name.substr(0, weight.name.rfind('.')); }

int64_t lowest_level(int64_t bits) { return -(int64_t{1} << (bits - 1)); }

at::Tensor unpacked(const at::Tensor& codes, const at::Tensor& scales, int64_t inputs, int64_t bits) {
  const at::Tensor levels = bits > 4 ? codes : at::stack({codes & 15, codes.__rshift__(4)}, -1).flatten(1);
  return (levels.slice(1, 0, inputs).to(at::kFloat) + lowest_level(bits)) * scales.unsqueeze(1);
}

}  // namespace

std::vector<PlannedParameter> QuantizedTransformer::parameters() const {
  std::vector<PlannedParameter> plan;
  for (const auto& [parameter, shape] : TransformerArchitecture::parameters()) {
    plan.push_back({parameter, shape});
    if (!is_block_matrix(parameter)) continue;
    const auto add = [&](const char* part, Role role, std::vector<int64_t> sides) {
      plan.push_back({{map_name(parameter) + part, parameter.component, role, parameter.layer}, std::move(sides)});
    };
    add(".clip", Role::vector, {1});
    if (const int64_t rank = solvers::correction_rank(shape, quantization_); rank > 0) {
      add(".left", Role::matrix, {shape[0], rank});
      add(".right", Role::matrix, {rank, shape[1]});
    }
  }
  return plan;
}

at::Tensor QuantizedTransformer::block(const ops::BlockCall& call, const std::string& prefix,
                                       const Weights& weights) const {
  return ops::block_with_maps(call, [&](const char* name, const at::Tensor& input, const ops::Affine& affine) {
    const auto part = [&](const char* key) {
      const auto found = weights.find(prefix + name + key);
      return found != weights.end() ? found->second : at::Tensor();
    };
    const at::Tensor output =
        QuantizedMatrix{quantization_, affine.weight, {}, part(".left"), part(".right"), part(".clip")}(input);
    return affine.bias.defined() ? output + affine.bias : output;
  });
}

int64_t calibration_examples(const Model& model, int64_t length) {
  constexpr int64_t least = 128, tokens_an_input = 4;  // with fewer tokens than inputs, a matrix's moments are singular
  int64_t widest = 0;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.layer && parameter.role == Role::matrix) widest = std::max(widest, parameter.value.size(-1));
  }
  return std::max(least, (tokens_an_input * widest + length - 1) / length);
}

Weights packed(const std::string& name, const QuantizedMatrix& matrix) {
  Weights tensors = {{name + ".clip", matrix.clip}};
  if (matrix.left.defined()) tensors.insert({{name + ".left", matrix.left}, {name + ".right", matrix.right}});
  if (!matrix.scales.defined()) {
    tensors[name + ".weight"] = matrix.weight;
    return tensors;
  }
  const int64_t bits = matrix.options.weight_bits;
  at::Tensor codes = ((matrix.weight / matrix.scales.unsqueeze(1)).round() - lowest_level(bits)).to(at::kByte);
  if (bits <= 4) {
    const at::Tensor pairs = at::constant_pad_nd(codes, {0, codes.size(1) % 2}).unflatten(1, {-1, 2});
    codes = pairs.select(2, 0).add(pairs.select(2, 1), 16);
  }
  tensors.insert({{name + ".codes", codes}, {name + ".scales", matrix.scales}});
  return tensors;
}

Model unpacked_model(const ModelOptions& options, const Dimensions& dimensions, const Compute& compute,
                     const QuantizationOptions& quantization,
                     const std::function<at::Tensor(const std::string&)>& stored) {
  const at::NoGradGuard no_gradients;
  Model model = Model::of(std::make_shared<QuantizedTransformer>(options, dimensions, quantization), dimensions,
                          {compute.device, Precision::fp32, compute.kernels});
  const int64_t bits = quantization.weight_bits;
  for (const Parameter& parameter : model.parameters()) {
    const std::string name = map_name(parameter);
    const bool is_packed =
        is_block_matrix(parameter) && parameter.name.ends_with(".weight") && bits != QuantizationOptions::unquantized;
    const at::Tensor value =
        is_packed ? unpacked(stored(name + ".codes"), stored(name + ".scales"), parameter.value.size(1), bits)
                  : stored(parameter.name);
    if (value.sizes() != parameter.value.sizes())
      throw InputError(parameter.name, " is stored with shape ", value.sizes(), ", not ", parameter.value.sizes());
    parameter.value.copy_(value);
  }
  return model;
}

}  // namespace abrupt

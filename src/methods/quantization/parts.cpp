#include "io/safetensors.hpp"
#include "methods/quantization/calibration.hpp"
#include "methods/quantization/quantized.hpp"
#include "model/transformer/options_json.hpp"
#include "run/built_in_parts.hpp"
#include "run/record.hpp"

namespace abrupt::analysis {

Analysis quantization_analysis();

}  // namespace abrupt::analysis

namespace abrupt {
namespace {

Model load_quantized(const Run& run, const SafetensorsFile& file, const Experiment& experiment,
                     const Compute& compute) {
  QuantizationOptions options = {.deflate = false};  // as in the runs that were stored without the key
  Fields fields(read_record(run.folder()).first_weights.value("/quantized/options"_json_pointer, Json()),
                "first_weights.quantized.options");
  solvers::read_quantization(fields, options);
  const Dimensions dimensions = make_task(experiment)->info().dimensions;
  return unpacked_model(parse_model(experiment.model, dimensions), dimensions, compute, options,
                        [&](const std::string& name) { return file.read(name); });
}

}  // namespace

void add_quantization(BuiltInParts& parts) {
  parts.analyses["quantization"] = analysis::quantization_analysis();
  parts.model_loaders[Origin::quantized] = load_quantized;
}

}  // namespace abrupt

#include "abrupt/methods/quantization/quantize_run.hpp"
#include "arguments.hpp"
#include "console.hpp"

namespace abrupt::command {

struct Quantize {
  std::string run;
  std::string out;
  QuantizeOptions options;
};

Status run(const Quantize& arguments, const Context& context) {
  ProgressBar bar;
  const auto show = [&](const Progress& progress) { bar.show(progress.done, progress.total, "blocks"); };
  const Run quantized =
      quantize(Run(arguments.run, context.registry, warn), arguments.out, arguments.options, {show, warn});
  bar.close();
  Json result = {{"run", arguments.out}};
  result.update(quantized.metrics().back());
  print_result(result, context);
  return success;
}

void add_quantize(const Commands& commands) {
  auto [sub, quantize] = commands.add<Quantize>("quantize", "Make a run with few bits for its weights and activations",
                                                "runs/quick --out runs/quick-4bit");
  QuantizationOptions& options = quantize.options.quantization;
  add_run(sub, quantize.run);
  add_step(sub, quantize.options.step);
  sub.add_option("--out", quantize.out, "The new run's folder")->type_name("RUN")->required();
  sub.add_option("--rank", options.rank,
                 "Of the correction, as a share of a matrix's shorter side; 0 for none (default: 0.1)")
      ->type_name("SHARE");
  add_count(sub, "--weight-bits", options.weight_bits, "2 to 8, or 16 for no rounding (default: 4)");
  add_count(sub, "--activation-bits", options.activation_bits, "The same for each matrix's input");
  sub.add_flag_callback("--no-rotation", [&options] { options.rotate = false; }, "Do not rotate the inputs first");
  sub.add_flag_callback("--no-gptq", [&options] { options.gptq = false; }, "Round each weight alone");
  sub.add_flag_callback(
      "--no-deflation", [&options] { options.deflate = false; },
      "Use the paper's correction, which rounds the whole input");
  add_count(sub, "--rounds", options.rounds,
            "Of fitting the weights and then the correction, with --no-deflation (default: 1)");
  sub.add_option("--damping", options.damping, "As a share of the inputs' mean square (default: 0.01)");
  add_count(sub, "--examples", quantize.options.examples,
            "How many training examples to fit to (default: 128, or more if they are short)");
  add_overrides(sub, quantize.options.overrides, measuring_keys);
}

}  // namespace abrupt::command

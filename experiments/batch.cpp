#include "abrupt/run/run.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "io/safetensors.hpp"
#include "run/layout.hpp"

namespace abrupt::command {

Status run(const TrainingBatch& arguments, const Context& context) {
  run_folder::protect(arguments.out);
  const Batch batch = Run(arguments.run, context.registry, warn).batch_at(arguments.step);
  NamedTensors tensors = {{"tokens", batch.tokens}, {"targets", batch.targets}};
  if (batch.weights.defined()) tensors["weights"] = batch.weights;
  write_safetensors(arguments.out, tensors);
  print_result({{"step", arguments.step}, {"out", arguments.out}}, context);
  return success;
}

}  // namespace abrupt::command

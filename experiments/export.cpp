#include "abrupt/model/hugging_face.hpp"
#include "abrupt/run/run.hpp"
#include "commands.hpp"
#include "console.hpp"

namespace abrupt::command {

Status run(const Export& arguments, const Context& context) {
  const Run stored(arguments.run, context.registry, warn);
  const int64_t step = arguments.step ? *arguments.step : stored.last_checkpoint();
  export_hugging_face(stored.model_at(step), arguments.out);
  print_result({{"step", step}, {"out", arguments.out}}, context);
  return success;
}

}  // namespace abrupt::command

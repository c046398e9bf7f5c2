#include "run/built_in_parts.hpp"

#include "model/transformer/options_json.hpp"
#include "model/transformer/presets.hpp"
#include "model/transformer/transformer.hpp"
#include "optim/rules.hpp"

// The one place that knows every part of the library.

namespace abrupt {

/// Each task is `std::unique_ptr<Task> read_NAME(Fields&, uint64_t seed)`, in a file of its own under `tasks`.
void add_tasks(BuiltInParts& parts) {
#define ABRUPT_ADD(name)                                       \
  extern std::unique_ptr<Task> read_##name(Fields&, uint64_t); \
  parts.tasks[#name] = read_##name
  ABRUPT_ADD(histogram);
  ABRUPT_ADD(moving_window_sum);
  ABRUPT_ADD(text);
  ABRUPT_ADD(markov_chain);
  ABRUPT_ADD(modular_addition);
  ABRUPT_ADD(sparse_parity);
  ABRUPT_ADD(linear_regression);
#undef ABRUPT_ADD
}

void add_transformer(BuiltInParts& parts) {
  for (const std::string& preset : preset_names()) {
    parts.models[preset] = [](Fields& fields, const Dimensions& dimensions) {
      ModelOptions options;
      read_model(fields, options, dimensions);
      return std::make_unique<TransformerArchitecture>(options, dimensions);
    };
  }
}

/// Each of the others is `void add_NAME(BuiltInParts&)`, in the parts.cpp of its folder.
BuiltInParts gather_parts() {
  BuiltInParts parts;
  add_tasks(parts);
  add_transformer(parts);
#define ABRUPT_ADD(name)                 \
  extern void add_##name(BuiltInParts&); \
  add_##name(parts)
  ABRUPT_ADD(analyses);
  ABRUPT_ADD(matrix_completion);
  ABRUPT_ADD(hugging_face);
  ABRUPT_ADD(quantization);
  ABRUPT_ADD(transport);
  ABRUPT_ADD(causal);
#undef ABRUPT_ADD
  return parts;
}

const BuiltInParts& built_in_parts() {
  static const BuiltInParts parts = gather_parts();
  return parts;
}

Registry::Registry() : tasks(built_in_parts().tasks), rules(built_in_rules()), models(built_in_parts().models) {}

}  // namespace abrupt

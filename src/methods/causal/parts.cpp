#include "io/safetensors.hpp"
#include "methods/causal/tasks/table.hpp"
#include "run/built_in_parts.hpp"

namespace abrupt::analysis {

Analysis graph_analysis();

}  // namespace abrupt::analysis

namespace abrupt {

std::unique_ptr<Task> read_random_causal_table(Fields& fields, uint64_t seed);
std::unique_ptr<Task> read_causal_order(Fields& fields, uint64_t seed);
std::unique_ptr<Task> read_causal_mechanisms(Fields& fields, uint64_t seed);
std::unique_ptr<Architecture> read_fip(Fields& fields, const Dimensions& dimensions);
std::unique_ptr<Architecture> read_order_model(Fields& fields, const Dimensions& dimensions);
std::unique_ptr<Architecture> read_cond_fip_encoder(Fields& fields, const Dimensions& dimensions);
std::unique_ptr<Architecture> read_cond_fip(Fields& fields, const Dimensions& dimensions);

void add_causal(BuiltInParts& parts) {
  parts.tasks["random_causal_table"] = read_random_causal_table;
  parts.tasks["causal_order"] = read_causal_order;
  parts.tasks["causal_mechanisms"] = read_causal_mechanisms;
  parts.models["fip"] = read_fip;
  parts.models["order_model"] = read_order_model;
  parts.models["cond_fip_encoder"] = read_cond_fip_encoder;
  parts.models["cond_fip"] = read_cond_fip;
  parts.analyses["graph"] = analysis::graph_analysis();
  parts.tasks[causal::table_type] = causal::table_reader();
  parts.tasks_with_own_table[causal::table_type] = [](const std::filesystem::path& table) {
    return causal::table_reader([table] { return SafetensorsFile(table).read(causal::stored_values); });
  };
}

}  // namespace abrupt

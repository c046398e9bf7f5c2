#include "run/floors.hpp"

#include <map>

#include "io/json_files.hpp"

namespace abrupt {

Json floors_of(const Run& run) {
  Json floors = run.record().at("floors");
  const std::filesystem::path table = run.folder() / "analysis" / "floors.jsonl";
  if (!exists(table)) return floors;
  std::map<Json, std::string> unmet = {{"nuclear_norm", "nuclear norm"}, {"posterior_mean", "least possible"}};
  for_each_row(table, TornLine::ignore, [&](Json& row) {
    if (row["split"] != "held_out") return;
    const auto method = unmet.extract(row["method"]);  // every step has the same rows
    for (const std::string metric : {"loss_masked", "loss"}) {
      if (!method || !row[metric].is_number()) continue;
      floors.push_back({{"name", method.mapped()},
                        {"metric", metric},
                        {"value", row[metric]},
                        {"standard_error", row[metric + "_se"]}});
    }
  });
  return floors;
}

}  // namespace abrupt

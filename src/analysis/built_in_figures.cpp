#include <map>

#include "analysis/figures.hpp"

namespace abrupt::analysis {

std::vector<Figure> built_in_figures(const std::string& name) {
  static const std::map<std::string, std::vector<Figure>> all = {
      {"baseline",
       {{.title = "By the number of hidden entries",
         .caption = "The error on each hidden entry. A model that reads fixed partners for each entry falls behind the "
                    "solver as more of them are hidden.",
         .x = "hidden",
         .y = {"model_loss", "solver_loss"},
         .where = {{"method", "by_hidden"}}}}},
      {"copying",
       {{.title = "Distance from copying",
         .caption =
             "At 0 the model repeats what it is shown, and answers 0 for a mask; it rises as the model does more.",
         .y = {"copy_error"},
         .series = "fill",
         .style = "input"}}},
      {"embeddings",
       {{.title = "Likeness to the final embeddings",
         .caption = "Linear CKA: a layout that nears 1 before the amber band was in place before the drop.",
         .y = {"cka"},
         .series = "measure",
         .where = {{"measure", {"tokens", "positions"}}}},
        {.title = "Shuffled positions",
         .caption = "A line that parts from the unshuffled one marks an order that the model relies on. In a matrix, "
                    "shuffling within rows hides the column, and within columns the row.",
         .y = {"loss"},
         .series = "permutation",
         .where = {{"measure", "permuted"}}}}},
      {"probes",
       {{.title = "Probes by layer",
         .caption = "R² on held-out examples: a target can be read linearly from a layer as far as its line lies above "
                    "its dotted, shuffled control. A transformer's layer 0 is its embedding.",
         .x = "layer",
         .y = {"r2"},
         .series = "target",
         .style = "control"},
        {.title = "Probes through training",
         .caption = "A line whose R² rises with the drop is a layer that came to hold the target then.",
         .y = {"r2"},
         .series = "layer",
         .menu = "target",
         .where = {{"control", false}}}}},
      {"transplant",
       {{.kind = Figure::Kind::bars,
         .title = "Swapping one component",
         .caption = "“From final” is the checkpoint with the final model's component, and “into final” the reverse. A "
                    "component holds what was learned if swapping it moves the loss far from that of swapping none.",
         .x = "component",
         .y = {"loss"},
         .series = "direction"},
        {.title = "Swaps through training",
         .caption = "Going into the final model, a component stops doing harm once it has taken its final form.",
         .y = {"loss"},
         .series = "component",
         .menu = "direction",
         .where = {{"direction", {"into_final", "from_final"}}}}}},
  };
  const auto found = all.find(name);
  return found != all.end() ? found->second : std::vector<Figure>();
}

}  // namespace abrupt::analysis

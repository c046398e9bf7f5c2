#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace abrupt::logs {

/// Rewrites the tables that trainers print as lines of labelled numbers, such as `epoch 3, loss 2.31`.
class PrintedTables {
 public:
  /// The line to read in place of this one, valid until the next call. A row under a header that begins with a counter
  /// gets the header's labels. The lines `| label | number |` of one box become one line when the box ends.
  std::string_view labelled(std::string_view line);

 private:
  bool add_to_box(std::string_view line);
  void split_into_cells(std::string_view line, bool at_each_space);
  bool take_as_header(std::string_view line);
  bool label_cells(std::string_view line);

  std::vector<std::string_view> cells_;
  std::vector<std::string> header_;
  std::string box_, text_;
};

}  // namespace abrupt::logs

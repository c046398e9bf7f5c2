#include "hugging_face/folder.hpp"
#include "run/built_in_parts.hpp"

namespace abrupt {

void add_hugging_face(BuiltInParts& parts) {
  parts.open_imported = [](const std::filesystem::path& folder) {
    return std::make_shared<const HuggingFaceFolder>(folder);
  };
}

}  // namespace abrupt

#include "run/built_in_parts.hpp"

namespace abrupt::analysis {

Analysis transport_analysis();

}  // namespace abrupt::analysis

namespace abrupt {

void add_transport(BuiltInParts& parts) { parts.analyses["transport"] = analysis::transport_analysis(); }

}  // namespace abrupt

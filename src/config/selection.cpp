#include "config/selection.hpp"

#include <ATen/ops/tensor.h>

#include <regex>

#include "core/names.hpp"
#include "core/transfer.hpp"

namespace abrupt {
namespace {

/// The index of the parameter's head slice that a selector such as `blocks.1.attn.3` (layer 1, head 3) names, if any.
std::optional<int64_t> slice_named(const std::string& selector, const Parameter& parameter) {
  static const std::regex of_head(R"((blocks\.[^.]+\.attn\.)(\d{1,9})(?:\.(.+))?)");
  std::smatch parts;
  if (!parameter.head_slices || !std::regex_match(selector, parts, of_head)) return std::nullopt;
  const int64_t head = std::stoll(parts.str(2));
  const std::string pattern = parts.str(1) + (parts[3].matched ? parts.str(3) : "*");
  const auto [axis, count, heads] = *parameter.head_slices;
  if (head >= heads || !(fits(pattern, parameter.name) || fits(pattern + ".*", parameter.name))) return std::nullopt;
  return head * count / heads;
}

}  // namespace

at::Tensor Selection::mask(const Parameter& parameter) const {
  const int64_t axis = parameter.head_slices.value_or(HeadSlices()).axis, size = parameter.value.size(axis);
  std::vector<int64_t> shape(parameter.value.dim(), 1);
  shape[axis] = size;
  const at::Tensor by_slice = at::tensor(std::vector<int64_t>(slices.begin(), slices.end())).to(at::kBool);
  return send(by_slice.repeat_interleave(size / std::ssize(slices)).view(shape), parameter.value.device());
}

Selection selection_of(const std::vector<std::string>& selectors, const Parameter& parameter) {
  const bool starts_from_all = !selectors.empty() && selectors.front().starts_with('!');
  std::vector<bool> slices(parameter.head_slices.value_or(HeadSlices()).count, starts_from_all);
  for (const std::string& entry : selectors) {
    const bool excepts = entry.starts_with('!');
    const std::string selector = entry.substr(excepts ? 1 : 0);
    if (parameter.matches(selector)) {
      slices.assign(slices.size(), !excepts);
    } else if (const std::optional<int64_t> slice = slice_named(selector, parameter)) {
      slices[*slice] = !excepts;
    }
  }
  return {slices};
}

}  // namespace abrupt

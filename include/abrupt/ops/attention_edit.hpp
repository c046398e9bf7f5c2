#pragma once

#include <ATen/core/Tensor.h>

namespace abrupt {

/// An edit of attention that the tuned kernels can make themselves:
///
///     pattern = own_share × softmax(scores + offsets) + given
///
/// Each tensor is [batch or 1, head or 1, query, key], but `own_share` has one key. `offsets` may be undefined, and so
/// may the other two together. No gradient flows into them.
struct AttentionEdit {
  at::Tensor offsets{}, own_share{}, given{};

  bool empty() const { return !offsets.defined() && !given.defined(); }
  at::Tensor edit_scores(const at::Tensor& scores) const { return offsets.defined() ? scores.add(offsets) : scores; }
  at::Tensor edit_pattern(const at::Tensor& pattern) const {
    return given.defined() ? given.addcmul(pattern, own_share) : pattern;
  }

  /// This edit, and `next` after it.
  AttentionEdit then(const AttentionEdit& next) const {
    AttentionEdit both = given.defined() ? *this : next;
    both.offsets = offsets.defined() ? next.edit_scores(offsets) : next.offsets;
    if (given.defined() && next.given.defined()) {
      both.own_share = own_share.mul(next.own_share);
      both.given = next.edit_pattern(given);
    }
    return both;
  }
};

}  // namespace abrupt

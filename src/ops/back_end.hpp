#pragma once

#include <optional>
#include <span>
#include <string>

#include "ops/adam.hpp"
#include "ops/block.hpp"
#include "ops/embedding.hpp"
#include "ops/whitening_options.hpp"

// A back end computes some operations, in some of their forms. `back_ends.cpp` asks each in turn.
//
// A back end's `supports` takes the call and its structs apart with structured bindings. So a new member does not
// compile until every back end has said whether it honours it.

namespace abrupt::ops {

struct ActivateCall {
  const at::Tensor& input;
  Activation activation;
  Kernels kernels;
};

struct ReadOutCall {
  const at::Tensor& states;
  const Affine& weights;
  Compute compute;
};

struct CrossEntropyCall {
  const at::Tensor& logits;
  const at::Tensor& targets;
  Kernels kernels;
};

struct MatricesCall {
  const at::Tensor& values;
  Kernels kernels;
};

struct BalanceCall {
  const at::Tensor& matrices;
  int64_t iterations;
  Kernels kernels;
};

struct WhitenCall {
  const at::Tensor& matrices;
  const Whitening& options;
  Kernels kernels;
};

/// `supports` is asked about one parameter at a time, and `run` gets all that it took.
struct AdamCall {
  std::span<const AdamTensors> parameters;
  const AdamStep& step;
  Kernels kernels;
};

template <class Call, class Result = at::Tensor>
struct Implementation {
  bool (*supports)(const Call& call) = [](const Call&) { return false; };
  Result (*run)(const Call& call) = nullptr;
};

struct BackEnd {
  /// What a run records of the code for its blocks, if this back end takes those of that form.
  std::optional<std::string> (*block_kernels)(const BlockForm& form, const Compute& compute) = nullptr;
  Implementation<BlockCall> block{};
  Implementation<ActivateCall> activate{};
  Implementation<EmbedCall> embed{};
  Implementation<ReadOutCall> read_out{};
  Implementation<CrossEntropyCall> cross_entropy{};
  Implementation<MatricesCall> rows_to_unit_rms{};
  Implementation<MatricesCall> transposed{};
  Implementation<BalanceCall> balance{};
  Implementation<WhitenCall> whiten{};
  Implementation<AdamCall, void> adam{};
};

/// Whether a call may go to code that autograd cannot see into.
bool needs_no_gradient(const at::Tensor& values);

}  // namespace abrupt::ops

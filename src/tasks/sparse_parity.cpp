#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <numbers>

#include "abrupt/core/error.hpp"
#include "abrupt/core/fields.hpp"
#include "tasks/last_answer.hpp"
#include "tasks/prompted.hpp"

namespace abrupt {
namespace {

/// Random bits, and the parity of a few of them at secret places. Bit i is the token 2i or 2i + 1.
class SparseParity : public Task {
 public:
  SparseParity(Fields& fields, uint64_t seed) {
    int64_t relevant = 3;
    fields.read("bits", bits_, between(1, 4096));
    fields.read("relevant", relevant, at_least(1));
    if (relevant > bits_) fields.refuse("relevant", detail::concat("but there are only ", bits_, " bits"));
    places_ = at::tensor(Random(seed, "places").permutation(bits_)).slice(0, 0, relevant);
  }

  TaskInfo info() const override {
    return {.dimensions = {.vocabulary = 2 * bits_ + 1, .positions = bits_ + 1, .outputs = 2},
            .floors = {{"guess", "loss", std::numbers::ln2}, {"guess", "accuracy", 0.5}},
            .drops = {{"loss", Direction::down}, {"accuracy", Direction::up}}};
  }

  Batch batch(const std::string& /*split*/, std::span<Example> examples) const override {
    const at::Tensor bits = draw_integers(examples, bits_, 2) - 1;
    return answered_last(bits + 2 * at::arange(bits_), 2 * bits_, bits.index_select(1, places_).sum(1) % 2);
  }

  Relations relations(const Batch& /*batch*/) const override {
    return {.kinds = {{"relevant", at::zeros({1, 1, bits_ + 1}, at::kBool).index_fill_(2, places_, true)}},
            .first_query = bits_,
            .ideal = {"relevant"}};
  }

 private:
  int64_t bits_ = 40;
  at::Tensor places_;
};

}  // namespace

std::unique_ptr<Task> read_sparse_parity(Fields& fields, uint64_t seed) {
  return std::make_unique<SparseParity>(fields, seed);
}

}  // namespace abrupt

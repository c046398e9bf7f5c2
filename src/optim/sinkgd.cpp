#include "ops/whitening.hpp"
#include "optim/matrix_rule.hpp"
#include "optim/rules.hpp"

namespace abrupt {
namespace {

class SinkGd : public MatrixRule {
 public:
  explicit SinkGd(Fields& fields) : MatrixRule(fields) { fields.read("iterations", iterations_, between(1, 100)); }

 private:
  at::Tensor directions(const at::Tensor& gradients, const StepInfo& info) const override {
    return ops::balance(gradients, iterations_, info.kernels);
  }

  int64_t iterations_ = 5;
};

}  // namespace

std::unique_ptr<UpdateRule> read_sinkgd(Fields& fields) { return std::make_unique<SinkGd>(fields); }

}  // namespace abrupt

#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "abrupt/model/model.hpp"
#include "abrupt/tasks/task.hpp"

namespace abrupt {

/// Gives the parameters of each model the gradients of its loss on its batch, in one pass of batched products, and
/// returns the losses. The models must differ only in their weights, and the batches only in their values.
std::vector<at::Tensor> differentiate_together(std::span<const Model> models, std::span<const Batch> batches);

/// Runs that train together. Each keeps its own loop, on a thread of its own, and only one thread computes at a time.
/// They meet at every step, where those of one shape share a pass.
class Cohort {
 public:
  /// Calls each of `members`, and returns what each threw, if anything. A member that ends holds no other up.
  static std::vector<std::exception_ptr> run(const std::vector<std::function<void()>>& members);

  /// That of this thread, or null.
  static Cohort* joined();

  /// Waits for the others, and returns this model's loss. Models with the same `form` differ only in their weights.
  at::Tensor differentiate(const std::string& form, const Model& model, const Batch& batch, bool tf32);

 private:
  struct Request {
    std::string shape;
    const Model& model;
    const Batch& batch;
    bool tf32;
    at::Tensor loss{};
    std::exception_ptr error{};
  };

  void serve_if_all_wait();

  std::mutex turn_;
  std::condition_variable_any served_;
  std::vector<Request*> waiting_;  // by member, null for one that does not wait
  size_t training_ = 0;
};

}  // namespace abrupt

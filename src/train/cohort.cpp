#include "train/cohort.hpp"

#include <algorithm>
#include <map>
#include <thread>

#include "abrupt/core/error.hpp"
#include "core/device.hpp"
#include "run/machine.hpp"

namespace abrupt {
namespace {

thread_local Cohort* own_cohort = nullptr;
thread_local size_t own_place = 0;

}  // namespace

std::vector<std::exception_ptr> Cohort::run(const std::vector<std::function<void()>>& members) {
  const ComputeScope restored(1);  // as the members' own scopes end in any order
  Cohort cohort;
  cohort.waiting_.resize(cohort.training_ = members.size());
  std::vector<std::exception_ptr> errors(members.size());
  std::vector<std::jthread> threads;
  threads.reserve(members.size());
  for (size_t place = 0; place < members.size(); ++place) {
    threads.emplace_back([&, place] {
      const std::lock_guard turn(cohort.turn_);
      own_cohort = &cohort;
      own_place = place;
      trains_together() = true;
      try {
        members[place]();
      } catch (...) {
        errors[place] = std::current_exception();
      }
      --cohort.training_;
      cohort.served_.notify_all();
    });
  }
  threads.clear();
  return errors;
}

Cohort* Cohort::joined() { return own_cohort; }

at::Tensor Cohort::differentiate(const std::string& form, const Model& model, const Batch& batch, bool tf32) {
  Request request = {form, model, batch, tf32};
  for (const at::Tensor& tensor : {batch.tokens, batch.targets, batch.weights, batch.features, batch.attention_mask}) {
    request.shape += tensor.defined() ? detail::concat(tensor.sizes()) : "-";
  }
  for (const Parameter& parameter : model.parameters()) request.shape += parameter.value.requires_grad() ? '1' : '0';

  waiting_[own_place] = &request;
  served_.wait(turn_, [&] {
    serve_if_all_wait();
    return waiting_[own_place] == nullptr;
  });
  if (request.error) std::rethrow_exception(request.error);
  return request.loss;
}

void Cohort::serve_if_all_wait() {
  // Always the first of them serves, so that the threads that it computes on stay the same.
  const auto first = std::ranges::find_if(waiting_, std::identity());
  if (waiting_.size() - std::ranges::count(waiting_, nullptr) < training_) return;
  if (first != waiting_.begin() + static_cast<int64_t>(own_place)) return served_.notify_all();

  std::map<std::string, std::vector<Request*>> by_shape;
  for (Request*& request : waiting_) {
    if (request != nullptr) by_shape[request->shape].push_back(request);
    request = nullptr;
  }
  for (const auto& [shape, requests] : by_shape) {
    std::vector<Model> models;
    std::vector<Batch> batches;
    for (const Request* request : requests) {
      models.push_back(request->model);
      batches.push_back(request->batch);
    }
    try {
      const Tf32Scope tf32(requests.front()->tf32);
      const std::vector<at::Tensor> losses = differentiate_together(models, batches);
      for (size_t i = 0; i < requests.size(); ++i) requests[i]->loss = losses[i];
    } catch (...) {
      for (Request* request : requests) request->error = std::current_exception();
    }
  }
  served_.notify_all();
}

}  // namespace abrupt

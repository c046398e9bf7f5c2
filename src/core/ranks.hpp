#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/launcher.hpp"

namespace abrupt {

class Nccl;

/// A rank's place among those that see the same GPUs, which take one after another.
struct GpuShare {
  int64_t index = 0;
  int64_t ranks = 1;
};

/// The same for two ranks if they see the same cards.
size_t view_of(const std::vector<std::string>& gpu_identities);
/// From the view of each rank.
GpuShare share_gpus(std::span<const size_t> views, int64_t rank);

/// The processes that `mpirun` or `srun` started together. Tensors travel between them over MPI, or from a GPU over
/// NCCL. Every rank must make the same calls in the same order.
class Ranks {
 public:
  /// Joins the others. MPI's library is loaded only now, so a process that is alone never pays for it.
  Ranks();
  /// Under an exception it does not wait for the others, which may be waiting for something else.
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  /// Those that this thread has joined, or null.
  static Ranks* joined();

  int64_t index() const { return index_; }
  int64_t count() const { return count_; }
  /// Whether all were started with one command line.
  bool are_alike() const { return are_alike_; }
  /// The cores that each can have to itself.
  int64_t cores() const { return cores_; }
  /// This rank's device if the first rank's is `first`: those that see the same GPUs take one after another.
  c10::Device own_device(c10::Device first) const;
  /// On the first rank, refuses a device that the others cannot join it on.
  void require_devices(c10::Device first) const;

  /// The first rank's text.
  std::string broadcast(std::string text);
  /// Gives a tensor the first rank's values.
  void broadcast(const at::Tensor& tensor);
  /// Replaces contiguous fp32 tensors of one device by their sums over all ranks.
  void sum(std::span<const at::Tensor> tensors);

 private:
  Nccl& nccl(c10::Device device);
  void sum_one(const at::Tensor& tensor);

  int64_t index_ = 0, count_ = 1, cores_ = 1;
  GpuShare gpus_;
  bool are_alike_ = true;
  std::unique_ptr<Nccl> nccl_;
};

}  // namespace abrupt

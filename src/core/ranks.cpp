#include "core/ranks.hpp"

#include <ATen/ops/cat.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <fstream>
#include <numeric>
#include <vector>

#include "abrupt/core/error.hpp"
#include "core/device.hpp"
#include "core/mpi.hpp"
#include "core/nccl.hpp"

namespace abrupt {
namespace {

/// Tensors with fewer elements than this are concatenated into buckets of about this size, one all-reduce each.
constexpr int64_t pack_budget = 1 << 20;

thread_local Ranks* joined_ranks = nullptr;

/// What each rank sends to all other ranks at start-up. Strings are hashed, so that the size is fixed.
struct RankInfo {
  size_t command = 0;
  size_t cores = 0;  ///< hash of the host name and the CPU affinity mask
  size_t gpus = 0;   ///< hash of the identities of the visible GPUs
  int64_t core_count = 0;
};

RankInfo own_rank_info() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  const std::string machine = name.data();
  cpu_set_t allowed = {};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::string command;
  std::getline(std::ifstream("/proc/self/cmdline"), command, static_cast<char>(-1));  // a byte that no UTF-8 has

  const std::hash<std::string> hash;
  return {hash(command), hash(machine + std::string(reinterpret_cast<const char*>(&allowed), sizeof allowed)),
          view_of(cuda_identities()), available_cores()};
}

}  // namespace

size_t view_of(const std::vector<std::string>& gpu_identities) {
  return std::hash<std::string>()(std::accumulate(gpu_identities.begin(), gpu_identities.end(), std::string()));
}

GpuShare share_gpus(std::span<const size_t> views, int64_t rank) {
  return {std::ranges::count(views.first(rank), views[rank]), std::ranges::count(views, views[rank])};
}

Ranks::Ranks() {
  const mpi::World world = mpi::start();
  index_ = world.index;
  count_ = world.count;

  const RankInfo own = own_rank_info();
  std::vector<RankInfo> infos(count_);
  mpi::gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(infos)));
  are_alike_ = std::ranges::count(infos, own.command, &RankInfo::command) == count_;
  std::vector<size_t> views(count_);
  std::ranges::transform(infos, views.begin(), &RankInfo::gpus);
  gpus_ = share_gpus(views, index_);
  cores_ = own.core_count;
  for (const RankInfo& info : infos) {
    const int64_t sharers = std::ranges::count(infos, info.cores, &RankInfo::cores);
    cores_ = std::clamp<int64_t>(info.core_count / sharers, 1, cores_);
  }
  joined_ranks = this;
}

Ranks::~Ranks() {
  joined_ranks = nullptr;
  nccl_.reset();
  if (std::uncaught_exceptions() == 0) mpi::finish();
}

Ranks* Ranks::joined() { return joined_ranks; }

c10::Device Ranks::own_device(c10::Device first) const {
  return first.is_cpu() ? first : find_device(detail::concat("cuda:", first.index() + gpus_.index));
}

void Ranks::require_devices(c10::Device first) const {
  if (first.is_cpu()) return;
  Nccl::require();
  if (first.index() + gpus_.ranks > cuda_devices()) {
    throw InputError("each of the ", gpus_.ranks, " ranks that see the same GPUs needs a GPU of its own from ", first,
                     " on, but they see ", cuda_devices());
  }
}

Nccl& Ranks::nccl(c10::Device device) {
  if (!nccl_ || nccl_->device() != device) {
    nccl_ = std::make_unique<Nccl>(broadcast(index_ == 0 ? Nccl::new_id() : std::string()), index_, count_, device);
  }
  return *nccl_;
}

std::string Ranks::broadcast(std::string text) {
  size_t length = text.size();
  mpi::broadcast(std::as_writable_bytes(std::span(&length, 1)));
  text.resize(length);
  mpi::broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

void Ranks::broadcast(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.detach().contiguous();
  if (dense.is_cpu()) {
    mpi::broadcast({static_cast<std::byte*>(dense.data_ptr()), dense.nbytes()});
  } else {
    nccl(dense.device()).broadcast(dense);
  }
  if (!tensor.is_contiguous()) tensor.detach().copy_(dense);
}

void Ranks::sum_one(const at::Tensor& tensor) {
  if (!tensor.is_cpu()) return nccl(tensor.device()).sum(tensor);
  mpi::sum({tensor.data_ptr<float>(), static_cast<size_t>(tensor.numel())});
}

void Ranks::sum(std::span<const at::Tensor> tensors) {
  std::vector<at::Tensor> pack;
  int64_t packed = 0;
  const auto send_pack = [&] {
    if (pack.empty()) return;
    const at::Tensor whole = at::cat(pack);
    sum_one(whole);
    for (const at::Tensor& values : std::exchange(pack, {})) {
      values.copy_(whole.narrow(0, whole.numel() - packed, values.numel()));
      packed -= values.numel();
    }
  };
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() >= pack_budget) {
      sum_one(tensor.view(-1));
      continue;
    }
    pack.push_back(tensor.view(-1));
    packed += tensor.numel();
    if (packed >= pack_budget) send_pack();
  }
  send_pack();
}

}  // namespace abrupt

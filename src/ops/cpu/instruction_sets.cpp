#include "ops/cpu/instruction_sets.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "abrupt/core/error.hpp"

namespace abrupt::ops::cpu {
namespace {

const KernelTable* requested_kernels() {
  const char* requested = std::getenv("ABRUPT_INSTRUCTION_SET");
  std::string names;
  for (const KernelTable* table : supported_kernels()) {
    if (requested == nullptr || *requested == '\0' || std::string(requested) == table->name) return table;
    names += std::string(names.empty() ? "" : ", ") + table->name;
  }
  throw InputError("ABRUPT_INSTRUCTION_SET is \"", requested, "\", but this processor runs only: ", names);
}

const KernelTable*& current_kernels() {
  static const KernelTable* table = requested_kernels();
  return table;
}

}  // namespace

std::vector<const KernelTable*> supported_kernels() {
  std::vector<const KernelTable*> tables;
#ifdef ABRUPT_X86_KERNELS
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw")) {
    constexpr int request_permission = 0x1023, tile_data = 18;  // Linux grants it only if the processor has AMX
    if (syscall(SYS_arch_prctl, request_permission, tile_data) == 0) tables.push_back(&amx_kernels);
    tables.push_back(&avx512_kernels);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) tables.push_back(&avx2_kernels);
#endif
  tables.push_back(&portable_kernels);
  return tables;
}

const KernelTable& kernels() { return *current_kernels(); }

bool has_kernels_for(Precision precision) {
#ifdef ABRUPT_X86_KERNELS
  if (kernels().pair_columns != nullptr && __builtin_cpu_supports("avx512bf16")) return true;
#endif
  return precision != Precision::bf16;
}

bool has_fast_int16() {
#ifdef ABRUPT_X86_KERNELS
  return &kernels() == &avx512_kernels && __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

void use_kernels(const KernelTable& table) { current_kernels() = &table; }

}  // namespace abrupt::ops::cpu

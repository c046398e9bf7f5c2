// The processor's limit: a bare loop of the instruction that our products use, on as many threads.
//
//     abrupt_peak_rate INSTRUCTION_SET PRECISION THREADS
//
// For each count on standard input it answers as peer.py does, with that many samples of the seconds for one operation.
// A multiply-add is two operations.
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

#include "ops/cpu/instruction_sets.hpp"

namespace {

constexpr int64_t rounds = 5'000'000, instructions_in_round = 12;

// Twelve independent sums hide the latency of an instruction. `\sum` is the number of each one's register.
#define LOOP(clear, instruction)                                                                                  \
  [] {                                                                                                            \
    int64_t remaining = rounds;                                                                                   \
    asm volatile(clear "\n1:\n.irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\ndec %0\njnz 1b"         \
                 : "+r"(remaining)                                                                                \
                 :                                                                                                \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                   "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                                                  \
  }

struct Loop {
  void (*run)();
  int64_t multiply_adds;  ///< in one instruction
};

void amx_loop() {
  struct alignas(64) {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved = {};
    std::array<uint16_t, 16> bytes_in_row = {64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
  } const tiles;
  asm volatile("ldtilecfg %0" : : "m"(tiles));
  LOOP("", "tdpbf16ps %%tmm7, %%tmm6, %%tmm0\ntdpbf16ps %%tmm7, %%tmm6, %%tmm1")();
}

Loop loop_for(const std::string& instruction_set, const std::string& precision) {
  if (instruction_set == "amx") return {amx_loop, int64_t{2} * 16 * 16 * 32};
  if (instruction_set == "avx2") {
    if (precision == "fp32") return {LOOP("vzeroall", "vfmadd231ps %%ymm14, %%ymm15, %%ymm\\sum"), 8};
    return {LOOP("vzeroall", "vpmaddwd %%ymm14, %%ymm15, %%ymm13\nvpaddd %%ymm13, %%ymm\\sum, %%ymm\\sum"), 16};
  }
  if (precision == "fp32") return {LOOP("vzeroall", "vfmadd231ps %%zmm14, %%zmm15, %%zmm\\sum"), 16};
  if (precision == "bf16") return {LOOP("vzeroall", "vdpbf16ps %%zmm14, %%zmm15, %%zmm\\sum"), 32};
  if (__builtin_cpu_supports("avx512vnni")) return {LOOP("vzeroall", "vpdpwssd %%zmm14, %%zmm15, %%zmm\\sum"), 32};
  return {LOOP("vzeroall", "vpmaddwd %%zmm14, %%zmm15, %%zmm13\nvpaddd %%zmm13, %%zmm\\sum, %%zmm\\sum"), 32};
}

double seconds_for_one_operation(const Loop& loop, int threads) {
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> running(threads);
    for (std::jthread& thread : running) thread = std::jthread(loop.run);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(2 * rounds * instructions_in_round * loop.multiply_adds * threads);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) throw std::invalid_argument("usage: abrupt_peak_rate INSTRUCTION_SET PRECISION THREADS");
  abrupt::ops::cpu::supported_kernels();  // which asks Linux for the use of AMX
  const Loop loop = loop_for(arguments[1], arguments[2]);
  for (size_t samples = 0; std::cin >> samples;) {
    std::vector<double> seconds(samples);
    for (double& sample : seconds) sample = seconds_for_one_operation(loop, std::stoi(arguments[3]));
    std::cout << nlohmann::json{{"seconds", seconds}, {"peak_memory_bytes", 0}} << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "ops/cpu/instruction_sets.hpp"

namespace abrupt::test {

/// The error to allow in fp32, relative to the largest entry, after sums of `terms` terms whose roundings are
/// independent, through `stages` operations in a row.
inline double fp32_tolerance(int64_t terms, int stages = 1) {
  return 2 * stages * std::sqrt(terms) * std::numeric_limits<float>::epsilon();
}

/// The same after that many roundings to bf16, which keeps 8 bits.
inline double bf16_tolerance(int roundings) { return roundings / 256.0; }

/// And to int16, which in a block of 768 terms keeps 11 bits of a typical one.
inline double int16_tolerance(int roundings) { return roundings / 2048.0; }

/// Seeded sizes and values, for a fixture.
class Draws {
 public:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(choices_() % (high - low + 1)); }
  at::Tensor normal(at::IntArrayRef sizes) { return at::randn(sizes, values_); }
  const at::Generator& generator() const { return values_; }

 private:
  std::mt19937 choices_{0};  // NOLINT(*-random-generator-seed)
  at::Generator values_ = at::detail::createCPUGenerator(0);
};

/// The fixture of tests that run on each instruction set of this processor. A test may change the number of threads.
class OnEachInstructionSet : public testing::TestWithParam<const ops::cpu::KernelTable*>, public Draws {
 protected:
  void SetUp() override { ops::cpu::use_kernels(*GetParam()); }
  void TearDown() override {
    ops::cpu::use_kernels(kernels_before_);
    at::set_num_threads(threads_before_);
  }

 private:
  const ops::cpu::KernelTable& kernels_before_ = ops::cpu::kernels();
  int threads_before_ = at::get_num_threads();
};

inline std::string instruction_set_name(const testing::TestParamInfo<const ops::cpu::KernelTable*>& test) {
  return test.param->name;
}

}  // namespace abrupt::test

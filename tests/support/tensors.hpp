#pragma once

#include <ATen/core/Tensor.h>
#include <gtest/gtest.h>

#include "core/device.hpp"

namespace abrupt::test {

/// Whether no entry of `actual` is further from `expected` than `tolerance` times the largest expected entry.
inline testing::AssertionResult near(const at::Tensor& actual, const at::Tensor& expected, double tolerance) {
  if (actual.sizes() != expected.sizes()) {
    return testing::AssertionFailure() << "shape " << actual.sizes() << ", expected " << expected.sizes();
  }
  const auto wanted = expected.detach().to(at::kCPU, at::kDouble);
  const auto error = actual.detach().to(at::kCPU, at::kDouble).sub(wanted).abs().max().item<double>();
  const auto allowed = tolerance * wanted.abs().max().item<double>();
  if (error <= allowed) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << error << " where " << allowed << " is allowed";
}

/// The stand-in device is there if its library was preloaded.
inline std::vector<std::string> device_names() {
  std::vector<std::string> names = {"cpu", "cuda"};
  if (is_device_name("stand_in")) names.emplace_back("stand_in");
  return names;
}

/// The fixture of tests that run on each of those. Declare a suite with `ABRUPT_DEVICE_SUITE(Name)`.
class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && cuda_devices() == 0) GTEST_SKIP() << "there is no CUDA device";
  }
  static c10::Device device() { return GetParam() == "stand_in" ? find_device(GetParam()) : c10::Device(GetParam()); }
};

}  // namespace abrupt::test

#define ABRUPT_DEVICE_SUITE(Name)                                                     \
  using Name = ::abrupt::test::OnEachDevice; /* NOLINT(*-parentheses) */              \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(::abrupt::test::device_names()), \
                           [](const auto& test) { return test.param; })

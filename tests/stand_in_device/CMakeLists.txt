# libabrupt_stand_in_device.so, for LD_PRELOAD. It gives LibTorch the device "stand_in", which keeps a GPU's rules.
add_library(abrupt_stand_in_device MODULE device.cpp operations.cpp)
set_target_properties(abrupt_stand_in_device PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_features(abrupt_stand_in_device PRIVATE cxx_std_20)
target_compile_definitions(abrupt_stand_in_device PRIVATE AT_PER_OPERATOR_HEADERS)
target_compile_options(abrupt_stand_in_device PRIVATE ${ABRUPT_WARNINGS} -O1)
target_link_libraries(abrupt_stand_in_device PRIVATE torch)

# Every operation copies its tensors, so suites that train for long are left to tests/conformance/test_devices.py. The
# stand-in cannot load one of LibTorch's archives.
add_test(NAME stand_in_device COMMAND abrupt_tests
         --gtest_filter=*/stand_in:-AsTorchOptimizer.*:Forks.*:GpuOps.*:MatrixRules.*:Scale.*:ShippedConfigs.*:Training.*)
set_tests_properties(stand_in_device PROPERTIES ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:abrupt_stand_in_device>
                     FAIL_REGULAR_EXPRESSION " 0 tests from 0 test suites")

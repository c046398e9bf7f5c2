# abrupt_sanitized_tests: the tuned operations and their tests alone, under AddressSanitizer and UBSan.
# It is built only when named: cmake --build --preset default --target abrupt_sanitized_tests
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)  # tools should see each file once, as the library builds it
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
file(GLOB sanitized_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/ops/*.cpp ${PROJECT_SOURCE_DIR}/src/ops/cuda/*.cpp
     ${PROJECT_SOURCE_DIR}/src/core/device.cpp ${PROJECT_SOURCE_DIR}/src/core/control_groups.cpp
     ${PROJECT_SOURCE_DIR}/src/core/fp32_scope.cpp ${PROJECT_SOURCE_DIR}/src/core/gpu_properties.cpp
     *.cpp ${PROJECT_SOURCE_DIR}/src/methods/*/ops/*.cpp ../methods/*/ops/*.cpp)
add_executable(abrupt_sanitized_tests EXCLUDE_FROM_ALL ${sanitized_sources})
abrupt_configure(abrupt_sanitized_tests <gtest/gtest.h>)
abrupt_add_cpu_kernels(abrupt_sanitized_tests ${sanitizers} -O1)
target_compile_features(abrupt_sanitized_tests PRIVATE cxx_std_20)
target_include_directories(abrupt_sanitized_tests PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(abrupt_sanitized_tests PRIVATE ${sanitizers} -O0)
target_link_options(abrupt_sanitized_tests PRIVATE ${sanitizers})
target_link_libraries(abrupt_sanitized_tests PRIVATE torch nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX GTest::gtest_main)

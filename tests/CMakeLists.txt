include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(abrupt_tests ${test_sources})
abrupt_configure(abrupt_tests <gtest/gtest.h>)
target_include_directories(abrupt_tests PRIVATE .)
target_compile_definitions(abrupt_tests PRIVATE ABRUPT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(abrupt_tests PRIVATE -O0)  # the library does the arithmetic; this halves the tests' build
target_link_libraries(abrupt_tests PRIVATE abrupt Eigen3::Eigen GTest::gtest_main)
add_test(NAME unit COMMAND abrupt_tests)

add_library(abrupt_no_locks MODULE support/no_locks.cpp)
set_target_properties(abrupt_no_locks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_subdirectory(manual)
add_subdirectory(ops)
add_subdirectory(stand_in_device)
if(NOT TARGET torch_cuda)  # whose headers the emulator's would hide
  add_subdirectory(cuda)
endif()

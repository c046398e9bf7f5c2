# abrupt_emulated_tests: the CUDA kernels compiled for the CPU, against the stand-ins for CUDA's headers. It has its own
# copies of the operations that call them, and takes the rest from the library.
set(ops ${PROJECT_SOURCE_DIR}/src/ops)
file(GLOB kernels CONFIGURE_DEPENDS ${ops}/cuda/kernels/*.cu)
file(GLOB callers CONFIGURE_DEPENDS ${ops}/cuda/*.cpp)

set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)  # tools should see each file once, as the library builds it
add_library(abrupt_emulated_copies OBJECT ${kernels} ${callers} ../ops/cuda_test.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS "-O2;-fno-strict-aliasing;-Wno-unknown-pragmas;-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
abrupt_configure(abrupt_emulated_copies <gtest/gtest.h>)
target_compile_options(abrupt_emulated_copies PRIVATE -O0)
target_compile_definitions(abrupt_emulated_copies PUBLIC ABRUPT_EMULATED_CUDA)
target_include_directories(abrupt_emulated_copies PUBLIC ${PROJECT_SOURCE_DIR}/src .. stand_in)
target_link_libraries(abrupt_emulated_copies PUBLIC abrupt GTest::gtest_main)

unset(CMAKE_EXPORT_COMPILE_COMMANDS)
add_executable(abrupt_emulated_tests emulator.cpp emulated_kernels.cpp)
target_compile_options(abrupt_emulated_tests PRIVATE ${ABRUPT_WARNINGS})
target_link_libraries(abrupt_emulated_tests PRIVATE abrupt_emulated_copies)
add_test(NAME emulated_cuda COMMAND abrupt_emulated_tests --gtest_filter=-*/cuda)

cmake_minimum_required(VERSION 3.24)
project(abrupt VERSION 0.2.0 LANGUAGES CXX)

option(ABRUPT_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(ABRUPT_BUILD_PYTHON "Build the Python module, which needs PyTorch and not only LibTorch" OFF)
option(ABRUPT_WERROR "Treat compiler warnings as errors" OFF)
option(ABRUPT_UNITY_BUILD "Compile each folder as one unit" ON)
option(ABRUPT_USE_MPI "Share training between the ranks of mpirun, if MPI is found" ON)
option(ABRUPT_USE_NCCL "Share it between their GPUs too, if NCCL is found" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)

set(ABRUPT_WARNINGS -Wall -Wextra -Wshadow $<$<BOOL:${ABRUPT_WERROR}>:-Werror>)

# Gives a target of this project its private headers, its warnings and LibTorch's headers precompiled.
# Most of a file's time goes into templates of LibTorch and JSON that all files share, so each folder is compiled as one
# unit. Names in anonymous namespaces must therefore differ within a folder.
function(abrupt_configure target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(REPLACE / _ group ${folder})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ABRUPT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  target_compile_definitions(${target} PRIVATE AT_PER_OPERATOR_HEADERS)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE ${ABRUPT_WARNINGS})
  target_precompile_headers(${target} PRIVATE <ATen/core/Tensor.h> <ATen/TensorOperators.h> <nlohmann/json.hpp>
                            <filesystem> <fstream> ${ARGN})
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.cpp experiments/*.cpp)
list(FILTER sources EXCLUDE REGEX "^experiments/main\\.cpp$|^src/ops/cpu/|/simd/")  # ops/cpu/kernels.cmake adds the others
add_library(abrupt STATIC ${sources})
add_library(abrupt::abrupt ALIAS abrupt)
abrupt_configure(abrupt)
target_compile_features(abrupt PUBLIC cxx_std_20)
target_compile_definitions(abrupt PRIVATE ABRUPT_VERSION="${PROJECT_VERSION}")
target_include_directories(abrupt PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(abrupt
  PUBLIC torch nlohmann_json::nlohmann_json
  PRIVATE OpenMP::OpenMP_CXX $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:CLI11::CLI11>
          $<BUILD_INTERFACE:abrupt_boost> $<BUILD_INTERFACE:abrupt_rapidjson>)
# A wheel's libtorch.so exports a copy of std::filesystem whose remove_all crashes, so the real one must be found first.
target_link_options(abrupt INTERFACE "LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
include(src/ops/cpu/kernels.cmake)
include(src/ops/cuda/kernels.cmake)
include(src/report/assets.cmake)
include(cmake/ranks.cmake)
file(GLOB methods_cmake_files CONFIGURE_DEPENDS src/methods/*/*.cmake)
foreach(file IN LISTS methods_cmake_files)
  include(${file})
endforeach()

add_executable(abrupt_command experiments/main.cpp)
# With one search path for both trees, CMake adds no empty entry to it, which would stand for the current folder.
set_target_properties(abrupt_command PROPERTIES OUTPUT_NAME abrupt BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH ${TORCH_INSTALL_PREFIX}/lib INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(abrupt_command PRIVATE abrupt)

include(cmake/install.cmake)

if(ABRUPT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(ABRUPT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()

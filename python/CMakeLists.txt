# The module abrupt._core. `cmake --install BUILD --component python --prefix SITE_PACKAGES` installs the package.
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
Python3_add_library(abrupt_python MODULE WITH_SOABI ${bindings})
# PyTorch has been imported before the module is, so its libraries need no search path.
set_target_properties(abrupt_python PROPERTIES OUTPUT_NAME _core CXX_VISIBILITY_PRESET hidden SKIP_BUILD_RPATH ON
                      UNITY_BUILD ${ABRUPT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(abrupt_python PRIVATE AT_PER_OPERATOR_HEADERS)
target_include_directories(abrupt_python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(abrupt_python PRIVATE ${ABRUPT_WARNINGS} -O1)  # the library does the arithmetic
target_link_libraries(abrupt_python PRIVATE abrupt ${TORCH_INSTALL_PREFIX}/lib/libtorch_python.so)
target_link_options(abrupt_python PRIVATE LINKER:--exclude-libs,ALL)

# pybind11 is PyTorch's own copy where it has one.
if(SKBUILD AND NOT EXISTS ${TORCH_INSTALL_PREFIX}/include/pybind11)
  find_path(ABRUPT_PYBIND11_INCLUDE_DIR pybind11/pybind11.h PATH_SUFFIXES pybind11/include REQUIRED)
  target_include_directories(abrupt_python SYSTEM PRIVATE ${ABRUPT_PYBIND11_INCLUDE_DIR})
endif()

set(cuda null)
if(TARGET torch_cuda)
  string(REGEX MATCH "^[0-9]+" cuda ${CMAKE_CUDA_COMPILER_VERSION})
endif()
file(CONFIGURE OUTPUT build.json CONTENT [[{"abrupt": "@PROJECT_VERSION@", "torch": "@Torch_VERSION@", "cuda": @cuda@}]])

# Each release of PyTorch has a folder, so that scripts/build_wheel.py can join several builds in one wheel.
set(in_package COMPONENT python EXCLUDE_FROM_ALL)
set(compiled abrupt/compiled/torch-${Torch_VERSION})
install(TARGETS abrupt_python DESTINATION ${compiled} ${in_package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/build.json DESTINATION ${compiled} ${in_package})
install(DIRECTORY abrupt/ ${PROJECT_SOURCE_DIR}/configs DESTINATION abrupt ${in_package} PATTERN __pycache__ EXCLUDE)

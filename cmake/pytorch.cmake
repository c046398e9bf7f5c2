# LibTorch for a wheel: that of the user's own PyTorch.
execute_process(COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/python/users_pytorch.py
                OUTPUT_VARIABLE pytorch COMMAND_ERROR_IS_FATAL ANY)
foreach(key folder prefix version why_no_cuda)
  string(JSON pytorch_${key} GET "${pytorch}" ${key})
endforeach()
message(STATUS "Building against PyTorch ${pytorch_version} in ${pytorch_folder}")

if(pytorch_why_no_cuda STREQUAL "")
  find_package(Torch REQUIRED GLOBAL PATHS ${pytorch_folder}/share/cmake NO_DEFAULT_PATH)
  return()
endif()

# The CMake files of a CUDA wheel insist on the toolkit, and PyPI's wheel is one. These two libraries need
# none, and reach a GPU through the CUDA libraries that `import torch` has loaded.
message(STATUS "Building without abrupt's own CUDA kernels: ${pytorch_why_no_cuda}")
string(REGEX MATCH "^[0-9]+\\.[0-9]+\\.[0-9]+" Torch_VERSION ${pytorch_version})
set(TORCH_INSTALL_PREFIX ${pytorch_folder})
set(headers ${pytorch_folder}/include)
if(NOT EXISTS ${headers}/ATen)  # conda keeps them with the environment's
  set(headers ${pytorch_prefix}/include)
endif()
add_library(torch INTERFACE IMPORTED GLOBAL)
target_include_directories(torch INTERFACE ${headers} ${headers}/torch/csrc/api/include)
target_link_libraries(torch INTERFACE ${pytorch_folder}/lib/libtorch_cpu.so ${pytorch_folder}/lib/libc10.so)

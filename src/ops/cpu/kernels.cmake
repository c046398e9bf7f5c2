# Adds the tuned CPU code to a target, with any further arguments as compile options of its vector code.
# None of it sees a tensor, so it does without the precompiled header.
function(abrupt_add_cpu_kernels target)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB drivers CONFIGURE_DEPENDS ${here}/*.cpp)
  target_sources(${target} PRIVATE ${drivers})
  set_source_files_properties(${drivers} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

  set(instruction_sets portable)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
    list(APPEND instruction_sets avx2 avx512)
    set_source_files_properties(${here}/instruction_sets.cpp PROPERTIES COMPILE_DEFINITIONS ABRUPT_X86_KERNELS)
  endif()
  set(avx2_options -mavx2 -mfma)
  set(avx512_options -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)

  file(GLOB vector_code CONFIGURE_DEPENDS ${here}/simd/*.cpp ${PROJECT_SOURCE_DIR}/src/methods/*/simd/*.cpp)
  foreach(name IN LISTS instruction_sets)
    set(objects ${target}_${name})
    add_library(${objects} OBJECT EXCLUDE_FROM_ALL ${vector_code})
    target_compile_features(${objects} PRIVATE cxx_std_20)
    target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_compile_definitions(${objects} PRIVATE ABRUPT_TABLE=${name}_kernels ABRUPT_TABLE_NAME="${name}")
    # Optimised in every build type. The code says where to fuse a multiply-add, so that all tiles round alike.
    # GCC's rewriting of loop indices costs a small tile more in setting up than it saves. And where it
    # allocates registers loop by loop, it moves a tile's sums about within the innermost one.
    target_compile_options(${objects} PRIVATE ${ABRUPT_WARNINGS} ${${name}_options} -O2 -ffp-contract=off
                           -fno-math-errno "$<$<CXX_COMPILER_ID:GNU>:-fno-ivopts;-fira-region=one>" ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()

abrupt_add_cpu_kernels(abrupt)

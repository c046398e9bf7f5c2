# The assembler copies these files into the library, so that every installation has them.
file(GLOB shipped_files CONFIGURE_DEPENDS models/causal_order/*.* models/cond_fip/*.* configs/cpu/fip.json)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/shipped.cpp PROPERTIES
  COMPILE_DEFINITIONS "ABRUPT_ROOT=\"${PROJECT_SOURCE_DIR}\""
  OBJECT_DEPENDS "${shipped_files}"
  SKIP_PRECOMPILE_HEADERS ON)

# The assembler copies these files into the library, so the compiler does not know that assets.cpp depends on them.
file(GLOB page_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/assets.cpp PROPERTIES
  COMPILE_DEFINITIONS "ABRUPT_PAGE=\"${CMAKE_CURRENT_LIST_DIR}/page\";ABRUPT_PLOTLY_JS=\"${ABRUPT_PLOTLY_JS}\""
  OBJECT_DEPENDS "${page_files};${ABRUPT_PLOTLY_JS}"
  SKIP_PRECOMPILE_HEADERS ON)

# The assembler copies these files into the library, so the compiler does not know that assets.cpp depends on them.
file(GLOB page_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*)
file(GLOB method_scripts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/methods/*/page/*.js)
list(TRANSFORM method_scripts REPLACE "(.+)" "ABRUPT_FILE(\"\\1\")" OUTPUT_VARIABLE embedded_scripts)
list(JOIN embedded_scripts " " embedded_scripts)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/assets.cpp PROPERTIES
  COMPILE_DEFINITIONS "ABRUPT_PAGE=\"${CMAKE_CURRENT_LIST_DIR}/page\";ABRUPT_PLOTLY_JS=\"${ABRUPT_PLOTLY_JS}\";ABRUPT_METHOD_SCRIPTS=${embedded_scripts}"
  OBJECT_DEPENDS "${page_files};${method_scripts};${ABRUPT_PLOTLY_JS}"
  SKIP_PRECOMPILE_HEADERS ON)

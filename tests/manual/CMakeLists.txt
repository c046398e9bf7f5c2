# The manual's C++ snippets as one program, which has the name that the how-tos give to the reader's own.

# Writes a page's Nth snippet to PAGE-N.inc, if it has changed.
function(extract_snippets page)
  cmake_path(GET page STEM name)
  file(READ ${page} text)
  set(number 0)
  while(text MATCHES "\n```cpp\n([^`]*)```(.*)")
    math(EXPR number "${number} + 1")
    set(text "${CMAKE_MATCH_2}")
    file(CONFIGURE OUTPUT ${name}-${number}.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  endwhile()
endfunction()

file(GLOB pages ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  extract_snippets(${page})
endforeach()

add_executable(abrupt_manual_snippets snippets.cpp)
set_target_properties(abrupt_manual_snippets PROPERTIES OUTPUT_NAME mine
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/manual)
target_include_directories(abrupt_manual_snippets PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(abrupt_manual_snippets PRIVATE -O0)
target_link_libraries(abrupt_manual_snippets PRIVATE abrupt)

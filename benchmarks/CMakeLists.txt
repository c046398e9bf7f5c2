foreach(name nuclear_norm muon_update)
  add_executable(abrupt_${name} ${name}.cpp)
  target_compile_options(abrupt_${name} PRIVATE ${ABRUPT_WARNINGS} -O0)  # the library does the arithmetic
  target_link_libraries(abrupt_${name} PRIVATE abrupt)
endforeach()

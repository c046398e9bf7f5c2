add_executable(abrupt_nuclear_norm nuclear_norm.cpp)
target_compile_options(abrupt_nuclear_norm PRIVATE ${ABRUPT_WARNINGS} -O0)  # it only reads and writes JSON
target_link_libraries(abrupt_nuclear_norm PRIVATE abrupt)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/abrupt)
install(TARGETS abrupt EXPORT abrupt_targets)
install(TARGETS abrupt_command)
install(DIRECTORY include/abrupt TYPE INCLUDE)
install(DIRECTORY configs DESTINATION share/abrupt)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/abrupt)  # where the command finds them before it is installed
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/abrupt/configs SYMBOLIC)
install(EXPORT abrupt_targets NAMESPACE abrupt:: FILE abrupt-targets.cmake DESTINATION ${package_folder})

configure_file(cmake/abrupt-config.cmake.in abrupt-config.cmake @ONLY)
write_basic_package_version_file(abrupt-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/abrupt-config.cmake ${PROJECT_BINARY_DIR}/abrupt-config-version.cmake
        DESTINATION ${package_folder})

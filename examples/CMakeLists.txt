# Copy this folder to start a project of your own.
cmake_minimum_required(VERSION 3.24)
project(abrupt_examples LANGUAGES CXX)

set(ABRUPT_GIT_URL "" CACHE STRING "Build abrupt from this git repository, and not from an installed package")
set(ABRUPT_GIT_TAG main CACHE STRING "The branch, tag or commit to take from it")

if(ABRUPT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(abrupt GIT_REPOSITORY ${ABRUPT_GIT_URL} GIT_TAG ${ABRUPT_GIT_TAG})
  FetchContent_MakeAvailable(abrupt)
elseif(NOT TARGET abrupt::abrupt)
  find_package(abrupt REQUIRED)
endif()

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE abrupt::abrupt)
endforeach()

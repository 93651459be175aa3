cmake_minimum_required(VERSION 4.4)
project(verbena VERSION 0.1.0 LANGUAGES C CXX)

# Clang is only for libFuzzer, and uses GCC's C++ library.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Verbena needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Name another in CC and CXX, in a new build folder.")
endif()

option(VERBENA_TESTS "Build the tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# A folder of their own, so that they never shadow the system's RDMA libraries by accident.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/verbena)

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers
                    -fno-semantic-interposition -ffunction-sections -fdata-sections)
# Linkers differ in these defaults. An old-style RPATH would also choose our libraries' libraries.
add_link_options(LINKER:--gc-sections,--as-needed,--enable-new-dtags)
include_directories(src)

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(Threads REQUIRED)
include(cmake/sanitizers.cmake)
include(cmake/targets.cmake)

file(STRINGS src/layers layers REGEX "^[a-z]")
foreach(line IN LISTS layers)
  string(REGEX MATCH "^[a-z]+" layer ${line})
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

include(cmake/install.cmake)

if(VERBENA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

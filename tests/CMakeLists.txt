find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

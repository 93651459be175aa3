add_subdirectory(unit)
add_subdirectory(live)

# The plug-in is built against the stock header, which comes with the stock daemon.
include(CheckIncludeFile)
check_include_file(infiniband/acm_prov.h HAVE_ACM_PROV_H)
if(HAVE_ACM_PROV_H)
  add_library(acm_test_plugin MODULE plugin.cpp)
  set_target_properties(acm_test_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                        ${PROJECT_BINARY_DIR}/tests/acm-plugins)
endif()

foreach(part daemon changes)
  verbena_sandbox_test(acm_${part} NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${part}.sh)
endforeach()

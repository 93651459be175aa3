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

add_executable(migration migration.cpp)
target_link_libraries(migration PRIVATE -l:librdmacm.so.1 -libverbs)
add_executable(kernel_routes kernel_routes.cpp)
target_link_libraries(kernel_routes PRIVATE verbena_paths -l:librdmacm.so.1 -libverbs)
add_executable(register_service register_service.cpp)
target_link_libraries(register_service PRIVATE verbena_wire -libumad)
set_target_properties(migration kernel_routes register_service PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_test(NAME acm_kernel COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel.sh --boot ${PROJECT_BINARY_DIR})
set_tests_properties(acm_kernel PROPERTIES LABELS lab TIMEOUT 900)

foreach(part daemon changes device)
  verbena_sandbox_test(acm_${part} NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${part}.sh)
endforeach()
verbena_sandbox_test(acm_stock NEED_NETWORK
                     COMMAND unshare --map-root-user ${CMAKE_CURRENT_SOURCE_DIR}/stock.sh)

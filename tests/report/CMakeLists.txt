add_subdirectory(unit)

add_executable(many_connections many_connections.cpp)
target_link_libraries(many_connections PRIVATE verbena_report)
set_target_properties(many_connections PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

verbena_sandbox_test(report_command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
verbena_sandbox_test(report_browser NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/browser.sh)

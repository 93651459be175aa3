verbena_unit_test(report verbena_report)
target_compile_definitions(report_test PRIVATE CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")

verbena_sandbox_test(report_command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
verbena_sandbox_test(report_browser NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/browser.sh)

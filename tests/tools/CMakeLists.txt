verbena_sandbox_test(tools COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh)

verbena_test(rsocket rdmacm verbena_cma verbena_base)
# The library exports only its C entry points, so the parts without I/O are compiled in.
foreach(part IN ITEMS datagram_header defaults flow)
  target_sources(rsocket_test PRIVATE ${PROJECT_SOURCE_DIR}/src/rsocket/${part}.cpp)
endforeach()

verbena_sandbox_test(rsocket UNDER_VERBENA COMMAND $<TARGET_FILE:rsocket_test> --gtest_brief=1)
verbena_sandbox_test(rsocket_programs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/programs)

add_test(NAME rsocket_stock COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stock)
set_tests_properties(rsocket_stock PROPERTIES LABELS lab TIMEOUT 600
                     ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR})

verbena_sources(sources)
add_executable(crash_test ${sources})
set_target_properties(crash_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(crash_test PRIVATE verbena_base -lrdmacm -libverbs)
target_compile_options(crash_test PRIVATE -O1)

add_test(NAME crash COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/crash.sh)
set_tests_properties(crash PROPERTIES LABELS lab TIMEOUT 600
                     ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR})

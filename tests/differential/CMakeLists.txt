# The program links against the system's libraries; `verbena run` puts ours under it.
verbena_sources(sources)
add_executable(differential_test ${sources})
set_target_properties(differential_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                              UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(differential_test PRIVATE -O0)
target_link_libraries(differential_test PRIVATE -lrdmacm -libverbs Threads::Threads)

foreach(stack soft kernel)
  add_test(NAME differential_${stack} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${stack})
  set_tests_properties(differential_${stack} PROPERTIES ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR})
endforeach()
set_tests_properties(differential_soft PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
set_tests_properties(differential_kernel PROPERTIES LABELS lab TIMEOUT 1800)

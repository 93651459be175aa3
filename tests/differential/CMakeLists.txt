# The program links against the system's libraries; `verbena run` puts ours under it.
verbena_sources(sources)
add_executable(differential_test ${sources})
set_target_properties(differential_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                              UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(differential_test PRIVATE -O0)
target_link_libraries(differential_test PRIVATE -lrdmacm -libverbs Threads::Threads)

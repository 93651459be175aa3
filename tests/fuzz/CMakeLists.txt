# tools/fuzz builds it for libFuzzer. Any other build gets a main that tries a few seeded inputs.
verbena_sources(sources)
add_executable(fuzz_test ${sources} ../sim/administrator.cpp ../sim/path_daemon.cpp
               ${PROJECT_SOURCE_DIR}/src/node/ring.cpp
               ${PROJECT_SOURCE_DIR}/src/rsocket/datagram_header.cpp)
set_target_properties(fuzz_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(fuzz_test PRIVATE verbena_acm verbena_cma verbena_fault verbena_report
                      verbena_transport)
target_link_options(fuzz_test PRIVATE LINKER:--wrap=socket,--wrap=bind,--wrap=getifaddrs)

if(CMAKE_BUILD_TYPE STREQUAL Fuzz)
  set_source_files_properties(main.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_link_options(fuzz_test PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(fuzz_test PRIVATE -O0)
  add_test(NAME fuzz COMMAND fuzz_test ${CMAKE_CURRENT_SOURCE_DIR}/examples)
  set_tests_properties(fuzz PROPERTIES TIMEOUT 300)
endif()

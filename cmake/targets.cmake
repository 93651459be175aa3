# The three kinds of target. Each takes every .cpp file in the calling folder and below.

function(verbena_sources out)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS *.cpp)
  set(${out} ${found} PARENT_SCOPE)
endfunction()

# verbena_link_statically(TARGET RUNTIME...): a private copy of libstdc++ or libgcc, except under a
# sanitizer, which has to intercept their functions. Whatever is installed needs one of libstdc++,
# since the host's may be older than the compiler's.
function(verbena_link_statically target)
  if(NOT VERBENA_SANITIZE)
    list(TRANSFORM ARGN PREPEND -static-)
    target_link_options(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# verbena_layer(NAME [LIBRARY...]): the static library verbena_NAME.
function(verbena_layer name)
  verbena_sources(sources)
  if(sources)
    add_library(verbena_${name} STATIC ${sources})
    target_link_libraries(verbena_${name} PUBLIC ${ARGN})
  else()
    add_library(verbena_${name} INTERFACE)
    target_link_libraries(verbena_${name} INTERFACE ${ARGN})
  endif()
endfunction()

# verbena_preload(NAME [LIBRARY...]): libNAME.so.1, exporting only what NAME.map lists.
function(verbena_preload name)
  verbena_sources(sources)
  # A folder may generate the map from its source.
  set(map ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  if(NOT EXISTS ${map})
    set(map ${CMAKE_CURRENT_SOURCE_DIR}/${name}.map)
  endif()
  add_library(${name} SHARED ${sources})
  set_target_properties(${name} PROPERTIES SOVERSION 1 LINK_DEPENDS ${map})
  target_link_libraries(${name} PRIVATE ${ARGN})
  # libgcc stays shared: with a private copy of the unwinder, pthread_cancel aborts.
  verbena_link_statically(${name} libstdc++)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL
                      LINKER:-z,nodelete,-z,defs LINKER:--version-script=${map})
endfunction()

# verbena_test(NAME [LIBRARY...]): the GoogleTest program build/tests/NAME_test.
function(verbena_test name)
  verbena_sources(sources)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock_main)
  # Optimising test bodies would double the build time.
  target_compile_options(${name}_test PRIVATE -O0)
endfunction()

# verbena_unit_test(NAME [LIBRARY...]): the same, run by CTest as it is.
function(verbena_unit_test name)
  verbena_test(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# verbena_sandbox_test(NAME [NEED_NETWORK] [UNDER_VERBENA] COMMAND word...): a CTest test that runs
# in tests/support/sandbox, and with UNDER_VERBENA also under `verbena run`. NEED_NETWORK is for a
# test that means nothing without the sandbox's eth0.
function(verbena_sandbox_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "NEED_NETWORK;UNDER_VERBENA" "" COMMAND)
  if(test_UNDER_VERBENA)
    list(PREPEND test_COMMAND verbena run --)
  endif()
  if(test_NEED_NETWORK)
    list(PREPEND test_COMMAND --need-network)
    set(labels lab)
  endif()
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/sandbox ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR}
                       LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

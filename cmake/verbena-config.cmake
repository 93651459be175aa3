# find_package(verbena) gives the imported executable verbena::verbena, and this function:
#
#   verbena_add_test(NAME name [NODE node] [OPTIONS option...] COMMAND program [argument...] ...)
#
# It is add_test, with the command under `verbena run OPTIONS`. Whatever follows COMMAND goes to
# add_test as it is. Each test has a node of its own, so parallel tests can use the same RDMA ports.
# Tests of one build folder that name the same NODE share it.

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(verbena_FOUND FALSE)
  set(verbena_NOT_FOUND_MESSAGE "verbena's package needs CMake 3.18 or later")
  return()
endif()
cmake_policy(VERSION 3.18...4.4)

if(NOT TARGET verbena::verbena)
  get_filename_component(_verbena_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_verbena_program "${_verbena_folder}/../../../bin/verbena" ABSOLUTE)
  add_executable(verbena::verbena IMPORTED)
  set_target_properties(verbena::verbena PROPERTIES IMPORTED_LOCATION "${_verbena_program}")
  unset(_verbena_folder)
  unset(_verbena_program)
endif()

function(verbena_add_test)
  # A list would drop empty arguments and split those with a semicolon, so each is passed by name.
  set(own "")
  set(rest "")
  foreach(index RANGE ${ARGC})
    if(index EQUAL ARGC)
      break()
    elseif(NOT "COMMAND" IN_LIST own)
      list(APPEND own "${ARGV${index}}")
    else()
      if(rest STREQUAL "" AND TARGET "${ARGV${index}}")
        set(ARGV${index} "$<TARGET_FILE:${ARGV${index}}>")
      endif()
      string(APPEND rest " \"\${ARGV${index}}\"")
    endif()
  endforeach()

  cmake_parse_arguments(test COMMAND "NAME;NODE" OPTIONS ${own})
  if(NOT DEFINED test_NAME OR rest STREQUAL "" OR DEFINED test_UNPARSED_ARGUMENTS OR
     DEFINED test_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "usage: verbena_add_test(NAME name [NODE node] [OPTIONS option...] "
                        "COMMAND program [argument...])")
  endif()
  if(DEFINED test_NODE)
    string(MD5 node "${CMAKE_BINARY_DIR} node ${test_NODE}")
  else()
    string(MD5 node "${CMAKE_CURRENT_BINARY_DIR} test ${test_NAME}")
  endif()
  cmake_language(EVAL CODE "add_test(NAME \"\${test_NAME}\"
    COMMAND verbena::verbena run --node ctest-${node} \${test_OPTIONS} -- ${rest})")
endfunction()

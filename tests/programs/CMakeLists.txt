foreach(script rdmacm_utils ibverbs_utils perftest)
  verbena_sandbox_test(programs_${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
endforeach()
# Both ends of these spin.
set_tests_properties(programs_ibverbs_utils programs_perftest PROPERTIES RUN_SERIAL ON)

add_test(NAME programs_two_users COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/two_users.sh)
set_tests_properties(programs_two_users PROPERTIES LABELS lab SKIP_RETURN_CODE 77 TIMEOUT 300
                     ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR})

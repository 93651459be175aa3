foreach(script rdmacm_utils ibverbs_utils perftest)
  verbena_sandbox_test(programs_${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
endforeach()
# Both ends of these spin.
set_tests_properties(programs_ibverbs_utils programs_perftest PROPERTIES RUN_SERIAL ON)

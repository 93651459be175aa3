foreach(script middleware pyverbs)
  verbena_sandbox_test(ecosystem_${script} NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
endforeach()

verbena_sandbox_test(ecosystem_applications NEED_NETWORK
                     COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/applications.sh qemu_live_migration udapl)

add_test(NAME ecosystem_mpi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpi.sh)
set_tests_properties(ecosystem_mpi PROPERTIES LABELS lab TIMEOUT 600
                     ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR})
set_tests_properties(ecosystem_middleware ecosystem_mpi PROPERTIES RUN_SERIAL ON)

verbena_sandbox_test(ecosystem_abi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/abi.sh)

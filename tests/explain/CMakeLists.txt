# Failures are provoked through the public calls, and each explanation is read from the trace.
verbena_test(explain rdmacm ${SYSTEM_IBVERBS})
target_sources(explain_test PRIVATE ../rdmacm/fixture.cpp ../verbs/harness.cpp)
# `verbena run` chooses the libraries.
set_target_properties(explain_test PROPERTIES SKIP_BUILD_RPATH ON)
verbena_sandbox_test(explain COMMAND verbena run --trace=json --trace-file trace.jsonl --
                     $<TARGET_FILE:explain_test> --gtest_brief=1)

verbena_sandbox_test(inspect COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/inspect.sh)
verbena_sandbox_test(inspect_network NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/network.sh)

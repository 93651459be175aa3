# Linked to the system's libraries, as any program is.
verbena_test(verbs -libverbs -lrdmacm)
find_library(SYSTEM_IBVERBS ibverbs REQUIRED)
target_compile_definitions(verbs_test PRIVATE SYSTEM_IBVERBS="${SYSTEM_IBVERBS}")
verbena_sandbox_test(verbs UNDER_VERBENA COMMAND $<TARGET_FILE:verbs_test> --gtest_brief=1)
verbena_sandbox_test(verbs_system_calls COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/system_calls.sh
                                                $<TARGET_FILE:verbs_test>)
